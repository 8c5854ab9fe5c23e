import { createInbox, type Msg, nanos, type Subscription } from '@nats-io/nats-core';
import { inboxPrefixOf, type QueueLink } from './queue-link.ts';

const EXPIRY_MS = 30_000;

export interface PullListener {
  onDelivery(message: Msg): void;
  /** A pull ended short. With no error it merely expired. */
  onEnd(error?: Error): void;
}

interface Pull {
  subscription: Subscription;
  remaining: number;
  /** Ends a pull that the server has forgotten. */
  watchdog: ReturnType<typeof setTimeout>;
}

/** A worker's open pulls. Each has its own inbox, so the count of jobs on their way is exact. */
export class Pulls {
  readonly #link: QueueLink;
  readonly #listener: PullListener;
  readonly #open = new Set<Pull>();
  #awaited = 0;

  constructor(link: QueueLink, listener: PullListener) {
    this.#link = link;
    this.#listener = listener;
  }

  /** Jobs asked for and not yet received. */
  get awaited(): number {
    return this.#awaited;
  }

  request(count: number): void {
    const { connection, apiPrefix, stream, name, config, timeoutMs } = this.#link;
    const expiryMs = Math.min(EXPIRY_MS, (config.max_expires || Infinity) / 1e6);
    for (let left = count; left > 0; ) {
      const batch = Math.min(left, config.max_batch || left);
      const inbox = createInbox(inboxPrefixOf(connection));
      const pull: Pull = {
        remaining: batch,
        subscription: connection.subscribe(inbox, {
          callback: (error, message) => this.#receive(pull, error, message),
        }),
        watchdog: setTimeout(() => this.#end(pull), expiryMs + timeoutMs),
      };
      this.#open.add(pull);
      this.#awaited += batch;
      left -= batch;
      const body = JSON.stringify({ batch, expires: nanos(expiryMs) });
      connection.publish(`${apiPrefix}.CONSUMER.MSG.NEXT.${stream}.${name}`, body, { reply: inbox });
    }
  }

  /** Withdraws every pull, but still takes the jobs that the server has already sent. */
  async drain(): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    await Promise.race([
      Promise.allSettled([...this.#open].map((pull) => pull.subscription.drain())),
      new Promise((resolve) => {
        timer = setTimeout(resolve, this.#link.timeoutMs);
      }),
    ]);
    clearTimeout(timer);
    this.abandon();
  }

  abandon(): void {
    for (const pull of this.#open) this.#forget(pull);
  }

  #receive(pull: Pull, error: Error | null, message: Msg): void {
    const status = error ? 0 : message.headers?.code;
    if (error) this.#end(pull, error);
    // A job keeps the status line it was published with; only the server's own have no ack subject.
    else if (message.reply) {
      this.#awaited--;
      if (--pull.remaining === 0) this.#forget(pull);
      this.#listener.onDelivery(message);
    } else if (status === 408) this.#end(pull);
    else {
      const cause = status === 503 ? 'it does not exist' : `${status} ${message.headers?.description}`;
      this.#end(pull, new Error(`Cannot pull from the queue '${this.#link.name}': ${cause}`));
    }
  }

  #end(pull: Pull, error?: Error): void {
    this.#forget(pull);
    this.#listener.onEnd(error);
  }

  #forget(pull: Pull): void {
    if (!this.#open.delete(pull)) return;
    this.#awaited -= pull.remaining;
    clearTimeout(pull.watchdog);
    pull.subscription.unsubscribe();
  }
}
