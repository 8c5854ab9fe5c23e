import { hasWildcard, subjectMatches } from '../protocol/subjects.ts';

/** Listeners for changes in who subscribes to a literal subject. */
export class InterestWatchers {
  readonly #bySubject = new Map<string, Set<() => void>>();

  watch(subject: string, listener: () => void): () => void {
    const listeners = this.#bySubject.get(subject) ?? new Set();
    // Wrapped, so that one function can watch twice and cancel once.
    const call = (): void => listener();
    this.#bySubject.set(subject, listeners.add(call));
    return () => {
      if (listeners.delete(call) && listeners.size === 0) this.#bySubject.delete(subject);
    };
  }

  notify(filter: string): void {
    if (this.#bySubject.size === 0) return;
    const subjects = hasWildcard(filter)
      ? [...this.#bySubject.keys()].filter((subject) => subjectMatches(filter, subject))
      : [filter];
    for (const subject of subjects) {
      const listeners = this.#bySubject.get(subject);
      if (!listeners) continue;
      for (const listener of [...listeners]) if (listeners.has(listener)) listener();
    }
  }
}
