import { RequestError, TimeoutError } from '@nats-io/nats-core';
import { asError, LeaseLostError } from './errors.ts';
import type { QueueLink } from './queue-link.ts';

const MAX_TRACKED_LEASE_MS = 24 * 86_400_000;

/** A worker's hold on one delivery: renews it, notices when it is gone, and settles it. */
export class Lease {
  readonly #link: QueueLink;
  readonly #ackSubject: string;
  readonly #durationMs: number;
  readonly #abort = new AbortController();
  readonly #renewals: ReturnType<typeof setInterval>;
  #expiry: ReturnType<typeof setTimeout> | undefined;
  #deadlineMs = 0;
  #state: 'held' | 'settling' | 'settled' | 'lost' = 'held';

  constructor(link: QueueLink, ackSubject: string) {
    this.#link = link;
    this.#ackSubject = ackSubject;
    const { ack_wait = 30e9, backoff = [] } = link.config;
    this.#durationMs = Math.min(Math.min(ack_wait, ...backoff) / 1e6, MAX_TRACKED_LEASE_MS);
    this.#extendFrom(performance.now());
    this.#renewals = setInterval(() => this.renew(), this.#durationMs / 3);
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  /** Reads the clock too, since a handler that blocks the thread keeps the expiry timer from firing. */
  isHeld(): boolean {
    if (this.#state === 'held' && performance.now() >= this.#deadlineMs) this.#expire();
    return this.#state === 'held';
  }

  isLost(): boolean {
    return !this.isHeld() && this.#state === 'lost';
  }

  renew(): void {
    if (!this.isHeld()) return;
    // The server restarts its timer on receipt, so counting from the sending errs on the safe side.
    const sentAtMs = performance.now();
    this.#send('+WPI', this.#durationMs).then(
      () => {
        if (this.#state === 'held') this.#extendFrom(sentAtMs);
      },
      (error) => {
        if (this.#state === 'held' && isRefusal(error)) this.lose('the server no longer knows this delivery');
      },
    );
  }

  lose(cause: string): void {
    if (this.#state === 'settled' || this.#state === 'lost') return;
    this.#end('lost');
    this.#abort.abort(new LeaseLostError(`The lease was lost: ${cause}`));
  }

  /** Sent once: a repeat could hit the next delivery, and expiry has the same effect if it goes missing. */
  nak(): void {
    this.#end('settled');
    const { connection } = this.#link;
    if (!connection.isClosed() && !connection.isDraining()) connection.publish(this.#ackSubject, '-NAK');
  }

  /** Repeats an ack or a term until the server confirms it or the lease is lost. */
  async confirm(verdict: string): Promise<void> {
    this.#state = 'settling';
    while (this.#state === 'settling') {
      try {
        await this.#send(verdict, Math.min(this.#link.timeoutMs, this.#durationMs / 3));
        this.#end('settled');
      } catch (error) {
        if (isRefusal(error)) this.lose('the job was given to another worker');
        else if (!(error instanceof TimeoutError)) this.lose(asError(error).message);
      }
    }
  }

  /** Runs a publish that carries this delivery's ack. The lease goes on if the publish fails. */
  async settleBy<Result>(publish: (ackSubject: string) => Promise<Result>): Promise<Result> {
    if (!this.isHeld()) throw this.signal.reason ?? new Error('The job is acked already');
    this.#state = 'settling';
    try {
      const result = await publish(this.#ackSubject);
      this.#end('settled');
      return result;
    } finally {
      if (this.#state === 'settling') this.#state = 'held';
    }
  }

  #send(body: string, timeoutMs: number): Promise<unknown> {
    return this.#link.connection.request(this.#ackSubject, body, { timeout: Math.ceil(timeoutMs) });
  }

  #extendFrom(startMs: number): void {
    this.#deadlineMs = startMs + this.#durationMs;
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(() => this.#expire(), this.#deadlineMs - performance.now());
  }

  #expire(): void {
    this.lose(`the server confirmed nothing for ${this.#durationMs}ms`);
  }

  #end(state: 'settled' | 'lost'): void {
    this.#state = state;
    clearInterval(this.#renewals);
    clearTimeout(this.#expiry);
  }
}

function isRefusal(error: unknown): boolean {
  return error instanceof RequestError && error.isNoResponders();
}
