import assert from 'node:assert/strict';
import { pick } from '../../support/seeded-random.ts';
import { isRefused, type Workload, type World } from '../world.ts';

const SUBJECTS = ['values.a', 'values.b', 'values.c', 'values.d', 'values.rare'];

/** Overwrites a few keys, as a key-value bucket does. The rare one leaves sparse blocks and segments. */
export class LatestValueWorkload implements Workload {
  readonly #world: World;
  /** For each subject: the last confirmed body, if any, then those sent since. */
  readonly #possible = new Map<string, (string | undefined)[]>(
    SUBJECTS.map((subject) => [subject, [undefined]]),
  );
  #count = 0;

  constructor(world: World) {
    this.#world = world;
  }

  async setUp() {
    await this.#world.addStream('VALUES', {
      subjects: ['values.*'],
      max_msgs_per_subject: 1,
      allow_rollup_hdrs: true,
    });
  }

  async act() {
    const world = this.#world;
    const subject = world.chance(0.02) ? 'values.rare' : pick(world.random, SUBJECTS.slice(0, -1));
    const body = world.bodyFor(`value${++this.#count}`);
    const possible = this.#possible.get(subject);
    possible.push(body);
    const reply = await world.publish(
      subject,
      body,
      world.chance(0.2) ? { 'Nats-Rollup': 'sub' } : undefined,
    );
    if (isRefused(world, reply)) possible.splice(possible.indexOf(body), 1);
    else possible.splice(0, possible.indexOf(body));
  }

  async check() {
    const stored = await this.#world.contentsOf('VALUES');
    for (const [subject, possible] of this.#possible) {
      const bodies = stored.filter((message) => message.subject === subject).map(({ data }) => data);
      assert(bodies.length <= 1, `${subject} has ${bodies.length} values`);
      assert(possible.includes(bodies[0]), `${subject} has gone back to ${bodies[0]?.slice(0, 12)}`);
      this.#possible.set(subject, [bodies[0]]);
    }
  }
}
