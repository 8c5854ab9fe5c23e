import { copyBytes, equalBytes } from '../support/bytes.ts';
import type { MatchStack, SubjectTrie } from './subject-trie.ts';

const SLOT_BITS = 9;
const LONGEST_SUBJECT_BYTES = 128;
const MOST_VALUES = 64;
/** The end of a subject is what usually tells it from its neighbours. */
const FULLY_HASHED_TAIL_BYTES = 6;
/** How many times in a row a subject must miss in a slot before it takes that slot. */
const MISSES_TO_ENTER = 3;
const STAR = 42;
const GREATER = 62;

class Slot<Value> {
  readonly subject: Buffer = Buffer.allocUnsafeSlow(LONGEST_SUBJECT_BYTES);
  readonly values: Value[] = [];
  length = -1;
  valueCount = 0;
  hash = 0;
  epoch = 0;
}

/** Reads only some of the bytes: a collision, even a prepared one, costs no more than a trie walk. */
function sampleHash(bytes: Buffer, start: number, end: number): number {
  let hash = end - start;
  const tail = Math.max(start, end - FULLY_HASHED_TAIL_BYTES);
  for (let at = start; at < tail; at += 3) hash = (hash * 31 + bytes[at]) | 0;
  for (let at = tail; at < end; at++) hash = (hash * 31 + bytes[at]) | 0;
  return Math.imul(hash, 0x9e3779b1);
}

/**
 * Remembers which filters match the subjects that recur. It holds filters, not their subscribers, so
 * only a new filter outdates anything. Subjects that are used once, like inboxes, never enter it.
 */
export class MatchCache<Value> {
  readonly #trie: SubjectTrie<Value>;
  readonly #slots: (Slot<Value> | undefined)[] = new Array(1 << SLOT_BITS).fill(undefined);
  readonly #missedHashes = new Int32Array(1 << SLOT_BITS);
  readonly #missCounts = new Uint8Array(1 << SLOT_BITS);
  /** By a subject's first byte, so that a new `_INBOX.x.*` leaves `orders.new` cached. */
  readonly #epochs = new Int32Array(256);

  constructor(trie: SubjectTrie<Value>) {
    this.#trie = trie;
  }

  get size(): number {
    return this.#slots.filter((slot) => slot !== undefined && slot.length >= 0).length;
  }

  /** Like the trie's, but may also push values that have since been cleared from it. */
  match(bytes: Buffer, start: number, end: number, matches: MatchStack<Value>): void {
    const hash = sampleHash(bytes, start, end);
    const index = hash >>> (32 - SLOT_BITS);
    const slot = this.#slots[index];
    if (
      slot !== undefined &&
      slot.hash === hash &&
      slot.length === end - start &&
      slot.epoch === this.#epochs[bytes[start]] &&
      equalBytes(slot.subject, 0, bytes, start, end - start)
    ) {
      for (let at = 0; at < slot.valueCount; at++) matches.push(slot.values[at]);
      return;
    }
    const base = matches.top;
    this.#trie.match(bytes, start, end, matches);
    if (this.#missedHashes[index] !== hash) {
      this.#missedHashes[index] = hash;
      this.#missCounts[index] = 1;
    } else if (++this.#missCounts[index] === MISSES_TO_ENTER) {
      this.#missCounts[index] = 0;
      if (end - start > LONGEST_SUBJECT_BYTES || matches.top - base > MOST_VALUES) return;
      const entered = slot ?? new Slot<Value>();
      this.#slots[index] = entered;
      entered.hash = hash;
      entered.length = copyBytes(bytes, start, end, entered.subject, 0);
      entered.epoch = this.#epochs[bytes[start]];
      entered.valueCount = matches.top - base;
      for (let at = base; at < matches.top; at++) entered.values[at - base] = matches.values[at];
    }
  }

  /** To be called when a filter gains a value. */
  outdate(filter: Buffer): void {
    if (filter[0] === STAR || filter[0] === GREATER) {
      for (let byte = 0; byte < this.#epochs.length; byte++) this.#epochs[byte]++;
    } else if (filter.includes(STAR) || filter.includes(GREATER)) {
      this.#epochs[filter[0]]++;
    } else {
      const hash = sampleHash(filter, 0, filter.length);
      const slot = this.#slots[hash >>> (32 - SLOT_BITS)];
      if (slot?.hash === hash) slot.length = -1;
    }
  }
}
