import assert from 'node:assert/strict';
import { isRefused, type Workload, type World } from '../world.ts';

const STREAMS = ['ORIGIN', 'MIRROR', 'SOURCED'];

/** A mirror and a sourcing stream: each always holds a prefix of its origin, and in the end all of it. */
export class FollowerWorkload implements Workload {
  readonly #world: World;
  #count = 0;
  #lastSequence = 0;

  constructor(world: World) {
    this.#world = world;
  }

  async setUp() {
    await this.#world.addStream('ORIGIN', { subjects: ['origin'] });
    await this.#world.addStream('MIRROR', { mirror: { name: 'ORIGIN' } });
    await this.#world.addStream('SOURCED', { sources: [{ name: 'ORIGIN' }] });
  }

  async act() {
    const reply = await this.#world.publish('origin', this.#world.bodyFor(`followed${++this.#count}`));
    if (!isRefused(this.#world, reply)) this.#lastSequence = reply.seq;
  }

  async check() {
    await this.#counts();
  }

  async finish() {
    await this.#world.sleep(30_000);
    const [origin, ...followers] = await this.#counts();
    assert.deepEqual(followers, [origin, origin], 'a follower has not caught up');
    if (origin > 0) this.#world.count('followers caught up');
  }

  async #counts(): Promise<number[]> {
    const [origin, ...followers] = await Promise.all(STREAMS.map((stream) => this.#world.contentsOf(stream)));
    assert(origin.length >= this.#lastSequence, 'ORIGIN has lost a confirmed message');
    for (const copies of followers) {
      for (const [index, { data, seq }] of copies.entries()) {
        assert(
          data === origin[index]?.data && seq === index + 1,
          `a follower differs from its origin at ${seq}`,
        );
      }
    }
    return [origin, ...followers].map(({ length }) => length);
  }
}
