import assert from 'node:assert/strict';
import { isRefused, type Workload, type World } from '../world.ts';

/** Adds one at a time to a counter that keeps only its last message. */
export class CounterWorkload implements Workload {
  readonly #world: World;
  #confirmed = 0;
  #unanswered = 0;

  constructor(world: World) {
    this.#world = world;
  }

  async setUp() {
    await this.#world.addStream('COUNTER', {
      subjects: ['counter'],
      allow_msg_counter: true,
      max_msgs_per_subject: 1,
    });
  }

  async act() {
    this.#unanswered++;
    const reply = await this.#world.publish('counter', '', { 'Nats-Incr': '+1' });
    this.#unanswered--;
    if (isRefused(this.#world, reply)) return;
    assert.equal(Number(reply.val), ++this.#confirmed);
    this.#world.count('counter increments');
  }

  async check() {
    const [last] = await this.#world.contentsOf('COUNTER');
    const value = last ? Number(JSON.parse(last.data).val) : 0;
    assert(
      value >= this.#confirmed && value <= this.#confirmed + this.#unanswered,
      `the counter is ${value} after ${this.#confirmed}`,
    );
    this.#confirmed = value;
    this.#unanswered = 0;
  }
}
