import { Timer } from '../support/timer-queue.ts';
import type { HubState } from './hub-state.ts';

export interface HeartbeatOwner {
  /** While the server does not read, silence says nothing about the client. */
  readonly isPaused: boolean;
  sendPing(): void;
  onStale(): void;
}

/** A connection's one timer: it pings, or else waits for a deadline such as that of the login. */
export class Heartbeat {
  rttMs: number | undefined = undefined;
  readonly #owner: HeartbeatOwner;
  readonly #hub: Pick<HubState, 'timers' | 'limits'>;
  readonly #timer = new Timer(() => (this.#onDeadline ? this.#onDeadline() : this.#beat()));
  #onDeadline: (() => void) | undefined = undefined;
  #pingsOut = 0;
  /** When the client was last asked something. INFO counts, as CONNECT answers it. */
  #askedMs: number | undefined;

  constructor(owner: HeartbeatOwner, hub: Pick<HubState, 'timers' | 'limits'>) {
    this.#owner = owner;
    this.#hub = hub;
    this.#askedMs = hub.timers.nowMs();
  }

  startPinging(): void {
    this.#onDeadline = undefined;
    this.#hub.timers.setAfter(this.#timer, this.#hub.limits.pingIntervalMs);
  }

  setDeadline(delayMs: number, onDeadline: () => void): void {
    this.#onDeadline = onDeadline;
    this.#hub.timers.setAfter(this.#timer, delayMs);
  }

  stop(): void {
    this.#hub.timers.cancel(this.#timer);
  }

  noteInput(): void {
    this.#pingsOut = 0;
  }

  noteAnswer(): void {
    if (this.#askedMs !== undefined) this.rttMs = this.#hub.timers.nowMs() - this.#askedMs;
    this.#askedMs = undefined;
  }

  #beat(): void {
    if (this.#owner.isPaused) this.#pingsOut = 0;
    if (this.#pingsOut++ >= this.#hub.limits.maxPingsOut) {
      this.#owner.onStale();
      return;
    }
    this.#askedMs = this.#hub.timers.nowMs();
    this.startPinging();
    this.#owner.sendPing();
  }
}
