/** Time as the server sees it. Passed in, so that tests can run on a simulated one. */
export interface Clock {
  /** Milliseconds since 1970. May step in either direction. */
  wallMs(): number;
  /** Milliseconds since an arbitrary start. Never steps. */
  monotonicMs(): number;
  /** Calls back once after the delay, and returns a function that cancels. Prefer a `TimerQueue`. */
  after(delayMs: number, callback: () => void): () => void;
  /** Calls back once the input that is already waiting has been handled. */
  defer(callback: () => void): void;
  /** Says that input is likely within this time. Only a clock that has its process to itself takes the hint. */
  stayAwake?(durationMs: number): void;
}

export const systemClock: Clock = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  after(delayMs, callback) {
    const timeout = setTimeout(callback, delayMs);
    return () => clearTimeout(timeout);
  },
  defer(callback) {
    setImmediate(callback);
  },
};
