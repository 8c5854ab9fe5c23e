import { copyBytes, equalBytes } from '../support/bytes.ts';
import type { MatchStack, SubjectTrie } from './subject-trie.ts';

const SLOT_BITS = 9;
const LONGEST_SUBJECT_BYTES = 128;
const MOST_VALUES = 64;
/** The end of a subject is what usually tells it from its neighbours. */
const FULLY_HASHED_TAIL_BYTES = 6;
/** How many times in a row a subject must miss in a slot before it takes that slot. */
const MISSES_TO_ENTER = 16;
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
  const stride = ((tail - start) >> 2) + 1;
  for (let at = tail - 1; at >= start; at -= stride) hash = (hash * 31 + bytes[at]) | 0;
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
  /** Set once a subject comes twice in a row, so that the rest of its burst needs no hash. */
  #lastHit: Slot<Value> | undefined = undefined;
  #lastHitHash = 0;

  constructor(trie: SubjectTrie<Value>) {
    this.#trie = trie;
  }

  get size(): number {
    return this.#slots.filter((slot) => slot !== undefined && slot.length >= 0).length;
  }

  /** Like the trie's, but may also push values that have since been cleared from it. */
  match(bytes: Buffer, start: number, end: number, matches: MatchStack<Value>): void {
    let slot = this.#lastHit;
    if (slot === undefined || !this.#holds(slot, bytes, start, end)) {
      const hash = sampleHash(bytes, start, end);
      slot = this.#slots[hash >>> (32 - SLOT_BITS)];
      if (slot === undefined || slot.hash !== hash || !this.#holds(slot, bytes, start, end)) {
        this.#miss(hash, bytes, start, end, matches);
        return;
      }
      this.#lastHit = hash === this.#lastHitHash ? slot : undefined;
      this.#lastHitHash = hash;
    }
    for (let at = 0; at < slot.valueCount; at++) matches.push(slot.values[at]);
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

  #holds(slot: Slot<Value>, bytes: Buffer, start: number, end: number): boolean {
    return (
      slot.length === end - start &&
      slot.epoch === this.#epochs[bytes[start]] &&
      equalBytes(slot.subject, 0, bytes, start, end - start)
    );
  }

  #miss(hash: number, bytes: Buffer, start: number, end: number, matches: MatchStack<Value>): void {
    const index = hash >>> (32 - SLOT_BITS);
    const base = matches.top;
    this.#lastHit = undefined;
    this.#trie.match(bytes, start, end, matches);
    if (this.#missedHashes[index] !== hash) this.#missCounts[index] = 0;
    this.#missedHashes[index] = hash;
    if (++this.#missCounts[index] < MISSES_TO_ENTER) return;
    this.#missCounts[index] = 0;
    if (end - start > LONGEST_SUBJECT_BYTES || matches.top - base > MOST_VALUES) return;
    const slot = this.#slots[index] ?? new Slot<Value>();
    this.#slots[index] = slot;
    slot.hash = hash;
    slot.length = copyBytes(bytes, start, end, slot.subject, 0);
    slot.epoch = this.#epochs[bytes[start]];
    slot.valueCount = matches.top - base;
    for (let at = base; at < matches.top; at++) slot.values[at - base] = matches.values[at];
  }
}
