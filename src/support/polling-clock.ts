import type { Clock } from './clock.ts';

/**
 * Waking a sleeping thread can take longer than the rest of a round trip. While a callback is deferred the
 * event loop looks for input without sleeping, so this clock keeps one deferred for as long as it is asked to.
 */
export function withPolling(clock: Clock): Clock {
  let untilMs = 0;
  let isPolling = false;
  const poll = (): void => {
    isPolling = clock.monotonicMs() < untilMs;
    if (isPolling) clock.defer(poll);
  };
  return {
    ...clock,
    stayAwake(durationMs) {
      untilMs = Math.max(untilMs, clock.monotonicMs() + durationMs);
      if (!isPolling) poll();
    },
  };
}
