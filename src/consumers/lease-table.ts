import type { Blobs } from '../storage/store.ts';
import { Heap } from '../support/heap.ts';
import { decodeLeases, encodeLeases, type Lease, LeaseState } from './lease.ts';

/** The ids of the blobs that hold the live and the dead leases; 0 where there are none. */
export type SavedLeases = [live: number, dead: number];

function goesFirst(left: Lease, right: Lease): boolean {
  return left.priority === right.priority
    ? left.readyOrder < right.readyOrder
    : left.priority > right.priority;
}

/** Leases by sequence, and the blob that saves them. */
class LeaseMap extends Map<number, Lease> {
  blob = 0;
  isChanged = false;

  save(blobs: Blobs): number {
    if (this.isChanged) {
      if (this.blob > 0) blobs.release(this.blob);
      this.blob = this.size > 0 ? blobs.put(encodeLeases([...this.values()])) : 0;
      this.isChanged = false;
    }
    return this.blob;
  }
}

/** A consumer's leases, with their counts and orders. Change a lease between `lift` and `place`. */
export class LeaseTable {
  /** In order of first delivery. */
  readonly live = new LeaseMap();
  readonly dead = new LeaseMap();
  inFlightCount = 0;
  slotCount = 0;
  redeliveredCount = 0;
  /** Of the texts that dead leases were terminated with. */
  detailCharacters = 0;
  readonly #byDeadline = new Heap<Lease>((left, right) =>
    left.dueMs === right.dueMs ? left.sequence < right.sequence : left.dueMs < right.dueMs,
  );
  readonly #readyWithSlot = new Heap<Lease>(goesFirst);
  readonly #readyWithoutSlot = new Heap<Lease>(goesFirst);
  #lastReadyOrder = 0;

  /** Redeliveries that gave up their slot and whose wait is over: they count as ready work again. */
  get readyWithoutSlotCount(): number {
    return this.#readyWithoutSlot.size;
  }

  get readyCount(): number {
    return this.#readyWithSlot.size + this.#readyWithoutSlot.size;
  }

  get(sequence: number): Lease | undefined {
    return this.live.get(sequence) ?? (this.dead.size > 0 ? this.dead.get(sequence) : undefined);
  }

  all(): Lease[] {
    return [...this.live.values(), ...this.dead.values()];
  }

  /** The lease whose ack deadline or wait ends first. */
  soonest(): Lease | undefined {
    return this.#byDeadline.peek();
  }

  bestReady(hasFreeSlot: boolean): Lease | undefined {
    const withSlot = this.#readyWithSlot.peek();
    const withoutSlot = hasFreeSlot ? this.#readyWithoutSlot.peek() : undefined;
    return withoutSlot && (!withSlot || goesFirst(withoutSlot, withSlot)) ? withoutSlot : withSlot;
  }

  add(lease: Lease): void {
    this.#mapOf(lease).set(lease.sequence, lease);
    this.#tally(lease, 1);
    this.#heapOf(lease)?.push(lease);
  }

  delete(lease: Lease): void {
    this.lift(lease);
    this.#mapOf(lease).delete(lease.sequence);
  }

  lift(lease: Lease): void {
    this.#tally(lease, -1);
    this.#heapOf(lease)?.remove(lease);
  }

  place(lease: Lease, state: number, dueMs: number): void {
    const oldMap = this.#mapOf(lease);
    lease.state = state;
    lease.dueMs = dueMs;
    if (state === LeaseState.ready) lease.readyOrder = ++this.#lastReadyOrder;
    if (oldMap !== this.#mapOf(lease)) {
      oldMap.delete(lease.sequence);
      this.#mapOf(lease).set(lease.sequence, lease);
    }
    this.#tally(lease, 1);
    this.#heapOf(lease)?.push(lease);
  }

  save(blobs: Blobs): SavedLeases {
    return [this.live.save(blobs), this.dead.save(blobs)];
  }

  load(saved: SavedLeases, blobs: Blobs): void {
    for (const [position, map] of [this.live, this.dead].entries()) {
      for (const lease of saved[position] > 0 ? decodeLeases(blobs.read(saved[position])) : []) {
        this.add(lease);
        this.#lastReadyOrder = Math.max(this.#lastReadyOrder, lease.readyOrder);
      }
      map.blob = saved[position];
      map.isChanged = false;
    }
  }

  #mapOf(lease: Lease): LeaseMap {
    return lease.state === LeaseState.dead ? this.dead : this.live;
  }

  #heapOf(lease: Lease): Heap<Lease> | undefined {
    if (lease.state === LeaseState.ready)
      return lease.holdsSlot ? this.#readyWithSlot : this.#readyWithoutSlot;
    return lease.state === LeaseState.dead ? undefined : this.#byDeadline;
  }

  #tally(lease: Lease, change: number): void {
    this.#mapOf(lease).isChanged = true;
    if (lease.state === LeaseState.inFlight) this.inFlightCount += change;
    else if (lease.state === LeaseState.dead) this.detailCharacters += change * lease.detail.length;
    if (lease.holdsSlot) this.slotCount += change;
    if (lease.deliveries > 1) this.redeliveredCount += change;
  }
}
