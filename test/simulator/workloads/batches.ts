import assert from 'node:assert/strict';
import { between } from '../../support/seeded-random.ts';
import { isRefused, type Workload, type World } from '../world.ts';

const BATCH_ABANDONED = 10176;

/** Publishes atomic batches to a compressed stream: each is stored whole and unbroken, or not at all. */
export class BatchWorkload implements Workload {
  readonly #world: World;
  readonly #batches = new Map<string, { bodies: string[]; isConfirmed: boolean }>();

  constructor(world: World) {
    this.#world = world;
  }

  async setUp() {
    await this.#world.addStream('BATCHES', { subjects: ['batches'], allow_atomic: true, compression: 's2' });
  }

  async act() {
    const world = this.#world;
    const id = `batch${this.#batches.size}`;
    const batch = {
      bodies: Array.from({ length: between(world.random, 1, 3) }, () => world.bodyFor(id)),
      isConfirmed: false,
    };
    this.#batches.set(id, batch);
    for (const [index, body] of batch.bodies.entries()) {
      const isLast = index === batch.bodies.length - 1;
      const headers = {
        'Nats-Batch-Id': id,
        'Nats-Batch-Sequence': index + 1,
        ...(isLast && { 'Nats-Batch-Commit': 1 }),
      };
      const { data, status } = await world.request('batches', body, headers);
      // Nobody listens on a server that is stopping.
      if (status) return;
      // A step of the wall clock may end the wait for the next part.
      const reply = data ? JSON.parse(data) : {};
      if (reply.error?.err_code === BATCH_ABANDONED || isRefused(world, reply)) return;
    }
    batch.isConfirmed = true;
    world.count('atomic batches');
  }

  async check() {
    const stored = await this.#world.contentsOf('BATCHES');
    const found = new Set<string>();
    for (let at = 0; at < stored.length; ) {
      const { name } = stored[at];
      const batch = this.#batches.get(name);
      assert(!found.has(name), `${name} is stored twice`);
      for (const body of batch.bodies) assert(stored[at++]?.data === body, `${name} is not whole`);
      batch.isConfirmed = true;
      found.add(name);
    }
    for (const [name, { isConfirmed }] of this.#batches)
      assert(!isConfirmed || found.has(name), `${name} is lost`);
  }
}
