import type { Message } from '../protocol/message.ts';
import type { Origin } from '../routing/subject-space.ts';
import { Timer } from '../support/timer-queue.ts';
import type { Consumer } from './consumer.ts';
import { type PullOptions, parsePull } from './pull-request.ts';
import { PullerGroups } from './puller-groups.ts';
import type { Outlet, Taker } from './surroundings.ts';

/** Whatever `max_waiting` says. */
const MAX_WAITING = 65_536;
const CONGESTION_RETRY_MS = 5;
/** How much a pull may be sent between checks that its client keeps up. */
const UNCHECKED_BYTES = 1 << 20;

class WaitingPull implements Taker {
  readonly inbox: string;
  readonly route: Buffer;
  readonly origin: Origin;
  readonly options: PullOptions;
  readonly timer: Timer;
  readonly expiresAtMs: number;
  dress: ((message: Message) => Message) | undefined = undefined;
  messagesLeft: number;
  bytesLeft: number;
  lastSentMs: number;
  uncheckedBytes = 0;
  /** The routing generation in which its inbox was last seen to have a subscriber. */
  checkedGeneration = -1;

  constructor(
    inbox: string,
    origin: Origin,
    options: PullOptions,
    nowMs: number,
    onTimer: (pull: WaitingPull) => void,
  ) {
    this.inbox = inbox;
    this.route = Buffer.from(inbox);
    this.origin = origin;
    this.options = options;
    this.timer = new Timer(() => onTimer(this));
    this.expiresAtMs = options.expiresMs === 0 ? Number.POSITIVE_INFINITY : nowMs + options.expiresMs;
    this.messagesLeft = options.batch;
    this.bytesLeft = options.maxBytes;
    this.lastSentMs = nowMs;
  }

  get nextEventMs(): number {
    const { heartbeatMs } = this.options;
    return heartbeatMs > 0 ? Math.min(this.expiresAtMs, this.lastSentMs + heartbeatMs) : this.expiresAtMs;
  }
}

/** The pulls that wait on a consumer. They are served in turn, a message each. */
export class PullOutlet implements Outlet {
  readonly groups: PullerGroups;
  readonly #consumer: Consumer;
  readonly #waiting: WaitingPull[] = [];

  constructor(consumer: Consumer) {
    this.#consumer = consumer;
    this.groups = new PullerGroups(consumer);
  }

  get hasTaker(): boolean {
    return this.#waiting.length > 0;
  }

  /** Forgets the pulls that nobody listens to any more. */
  waitingCount(): number {
    for (const pull of this.#waiting.filter((other) => !this.#isHeard(other))) this.#end(pull);
    return this.#waiting.length;
  }

  isAttended(): boolean {
    return this.waitingCount() > 0 || this.#consumer.state.ledger.leases.inFlightCount > 0;
  }

  add(inbox: string, body: string, origin: Origin): void {
    const consumer = this.#consumer;
    const { config } = consumer.state;
    const { time, timers } = consumer.around.context;
    const options = parsePull(body, config);
    const limit = Math.min(config.max_waiting || MAX_WAITING, MAX_WAITING);
    if (typeof options === 'string') consumer.sendStatus(inbox, options);
    else if (!this.groups.onPull(options)) consumer.sendStatus(inbox, '423 Nats-Pin-Id mismatch');
    else if (this.#waiting.length >= limit && this.waitingCount() >= limit) {
      // A client that expects heartbeats retries when they fail to come; told at once, it would spin.
      if (options.heartbeatMs === 0) consumer.sendStatus(inbox, '409 Exceeded MaxWaiting');
    } else {
      const pull = new WaitingPull(inbox, origin, options, time.nowMs(), (due) => this.#onTimer(due));
      if (config.priority_policy === 'pinned_client')
        pull.dress = (message) => this.groups.dress(message, options);
      this.#enqueue(pull);
      timers.set(pull.timer, pull.nextEventMs);
      consumer.dispatcher.run();
    }
  }

  takerFor(bytes: number): Taker | undefined {
    const hasPolicy = this.#consumer.state.config.priority_groups !== undefined;
    for (let position = 0; position < this.#waiting.length; ) {
      const pull = this.#waiting[position];
      const verdict = hasPolicy ? this.groups.judge(pull.options) : 'serve';
      if (!this.#isHeard(pull)) this.#end(pull);
      else if (verdict === 'wrongPin') this.#endWithRest(pull, '423 Nats-Wrong-Pin-Id');
      else if (verdict === 'skip' || this.#isCongested(pull)) position++;
      else if (pull.options.maxBytes > 0 && bytes > pull.bytesLeft)
        this.#endWithRest(pull, '409 Message Size Exceeds MaxBytes');
      else return pull;
    }
    return undefined;
  }

  onSent(taker: Taker, bytes: number, nowMs: number): void {
    const pull = taker as WaitingPull;
    pull.messagesLeft--;
    pull.lastSentMs = nowMs;
    pull.uncheckedBytes += bytes;
    if (pull.options.maxBytes > 0) pull.bytesLeft -= bytes;
    if (pull.messagesLeft === 0 && pull.bytesLeft > 0) this.#endWithRest(pull, '409 Batch Completed');
    else if (pull.messagesLeft === 0 || (pull.options.maxBytes > 0 && pull.bytesLeft === 0)) this.#end(pull);
    else if (this.#waiting.length > 1) {
      this.#dequeue(pull);
      this.#enqueue(pull);
    }
  }

  onDrained(): void {
    for (let position = this.#waiting.length - 1; position >= 0; position--) {
      const pull = this.#waiting[position];
      const { noWait, expiresMs, batch } = pull.options;
      if (!noWait || (expiresMs !== 0 && pull.messagesLeft === batch) || this.#isCongested(pull)) continue;
      this.#end(pull);
      this.#consumer.sendStatus(pull.inbox, '404 No Messages');
    }
  }

  stop(isDeleted: boolean): void {
    this.groups.stop();
    for (const pull of this.#waiting.splice(0)) {
      this.#consumer.around.context.timers.cancel(pull.timer);
      if (isDeleted) this.#consumer.sendStatus(pull.inbox, '409 Consumer Deleted');
    }
  }

  #enqueue(pull: WaitingPull): void {
    const waiting = this.#waiting;
    let position = waiting.length;
    if (this.#consumer.state.config.priority_policy === 'prioritized') {
      while (position > 0 && waiting[position - 1].options.priority > pull.options.priority) position--;
    }
    if (position === waiting.length) waiting.push(pull);
    else waiting.splice(position, 0, pull);
  }

  #dequeue(pull: WaitingPull): void {
    if (this.#waiting[0] === pull) this.#waiting.shift();
    else this.#waiting.splice(this.#waiting.indexOf(pull), 1);
  }

  #isHeard(pull: WaitingPull): boolean {
    const { space } = this.#consumer.around;
    if (pull.checkedGeneration === space.generation) return true;
    if (!space.hasInterest(pull.inbox)) return false;
    pull.checkedGeneration = space.generation;
    return true;
  }

  /** A large pull would otherwise get its own client cut off as a slow consumer. */
  #isCongested(pull: WaitingPull): boolean {
    if (pull.uncheckedBytes < UNCHECKED_BYTES) return false;
    const { space, context } = this.#consumer.around;
    if (!space.isCongested(pull.inbox)) pull.uncheckedBytes = 0;
    else this.#consumer.dispatcher.wakeAt(context.time.nowMs() + CONGESTION_RETRY_MS);
    return pull.uncheckedBytes > 0;
  }

  #onTimer(pull: WaitingPull): void {
    const { time, timers } = this.#consumer.around.context;
    const nowMs = time.nowMs();
    if (nowMs >= pull.expiresAtMs) this.#endWithRest(pull, '408 Request Timeout');
    else if (!this.#isHeard(pull)) this.#end(pull);
    else {
      if (nowMs >= pull.nextEventMs) {
        this.#consumer.sendHeartbeat(pull.inbox);
        pull.lastSentMs = nowMs;
      }
      timers.set(pull.timer, pull.nextEventMs);
    }
  }

  #end(pull: WaitingPull): void {
    this.#dequeue(pull);
    this.#consumer.around.context.timers.cancel(pull.timer);
    this.#consumer.touch();
  }

  #endWithRest(pull: WaitingPull, status: string): void {
    this.#end(pull);
    this.#consumer.sendStatus(pull.inbox, status, [
      ['Nats-Pending-Messages', String(pull.messagesLeft)],
      ['Nats-Pending-Bytes', String(pull.bytesLeft)],
    ]);
  }
}
