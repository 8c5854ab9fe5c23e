import type { Clock } from '../support/clock.ts';

/** Past this many unanswered requests on one connection, the oldest can no longer be answered. */
const MOST_GRANTS = 16_384;
const DROPPED_AT_ONCE = 1024;

/** The reply subjects that a connection with `allow_responses` may publish to for now. */
export class ReplyGrants {
  readonly #clock: Clock;
  readonly #grants = new Map<string, { usedCount: number; grantedMs: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  grant(reply: string): void {
    if (this.#grants.size >= MOST_GRANTS) {
      for (const oldest of this.#grants.keys()) {
        if (this.#grants.size <= MOST_GRANTS - DROPPED_AT_ONCE) break;
        this.#grants.delete(oldest);
      }
    }
    this.#grants.set(reply, { usedCount: 0, grantedMs: this.#clock.monotonicMs() });
  }

  /** Counts one reply, if it is allowed. A negative limit is no limit. */
  use(subject: string, { maxMessages, expiresMs }: { maxMessages: number; expiresMs: number }): boolean {
    const grant = this.#grants.get(subject);
    if (!grant) return false;
    const isExpired = expiresMs > 0 && this.#clock.monotonicMs() - grant.grantedMs > expiresMs;
    if (isExpired || (maxMessages > 0 && ++grant.usedCount >= maxMessages)) this.#grants.delete(subject);
    return !isExpired;
  }
}
