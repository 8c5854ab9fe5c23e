import { hasWildcard, subjectMatches } from '../protocol/subjects.ts';

type ListenersBySubject = Map<string, Set<() => void>>;

/** The first two tokens, which tell one client's inboxes from another's. */
function stemOf(subject: string): string {
  const end = subject.indexOf('.', subject.indexOf('.') + 1);
  return end < 0 ? subject : subject.slice(0, end);
}

/** Listeners for changes in who subscribes to a literal subject. */
export class InterestWatchers {
  readonly #byStem = new Map<string, ListenersBySubject>();

  watch(subject: string, listener: () => void): () => void {
    const stem = stemOf(subject);
    const bySubject: ListenersBySubject = this.#byStem.get(stem) ?? new Map();
    const listeners = bySubject.get(subject) ?? new Set();
    // Wrapped, so that one function can watch twice and cancel once.
    const call = (): void => listener();
    this.#byStem.set(stem, bySubject.set(subject, listeners.add(call)));
    return () => {
      if (!listeners.delete(call) || listeners.size > 0) return;
      bySubject.delete(subject);
      if (bySubject.size === 0) this.#byStem.delete(stem);
    };
  }

  notify(filter: string): void {
    if (this.#byStem.size === 0) return;
    for (const listeners of this.#matching(filter)) {
      for (const listener of [...listeners]) if (listeners.has(listener)) listener();
    }
  }

  #matching(filter: string): Set<() => void>[] {
    const stem = stemOf(filter);
    const own = this.#byStem.get(stem);
    if (!hasWildcard(filter)) {
      const listeners = own?.get(filter);
      return listeners ? [listeners] : [];
    }
    const matching: Set<() => void>[] = [];
    for (const bySubject of hasWildcard(stem) ? this.#byStem.values() : [own ?? []]) {
      for (const [subject, listeners] of bySubject)
        if (subjectMatches(filter, subject)) matching.push(listeners);
    }
    return matching;
  }
}
