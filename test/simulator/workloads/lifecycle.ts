import assert from 'node:assert/strict';
import { pick } from '../../support/seeded-random.ts';
import { isRefused, type Workload, type World } from '../world.ts';

type Shape = { version: number; messages: number; hasConsumer: boolean } | undefined;

interface Slot {
  name: string;
  confirmed: Shape;
  /** What the one request in flight would make of it. */
  asked?: { shape: Shape };
}

/** Creates, fills, reconfigures and deletes streams and their consumers. */
export class LifecycleWorkload implements Workload {
  readonly #world: World;
  readonly #slots: Slot[] = ['TEMP1', 'TEMP2'].map((name) => ({ name, confirmed: undefined }));
  #version = 0;

  constructor(world: World) {
    this.#world = world;
  }

  async setUp() {}

  async act() {
    const slot = pick(this.#world.random, this.#slots);
    if (slot.asked) return;
    const [shape, subject, body] = this.#nextChange(slot);
    slot.asked = { shape };
    if (!isRefused(this.#world, await this.#world.publish(subject, body))) slot.confirmed = shape;
    slot.asked = undefined;
    this.#world.count('lifecycle changes');
  }

  async check() {
    for (const slot of this.#slots) {
      const { config, state, error } = await this.#world.api(`STREAM.INFO.${slot.name}`);
      const found = error
        ? undefined
        : {
            version: Number(config.description),
            messages: state.messages,
            hasConsumer: state.consumer_count > 0,
          };
      if (!slot.asked || JSON.stringify(found) !== JSON.stringify(slot.asked.shape))
        assert.deepEqual(found, slot.confirmed);
      slot.confirmed = found;
      slot.asked = undefined;
    }
  }

  #nextChange({ name, confirmed }: Slot): [Shape, string, unknown] {
    const roll = this.#world.random();
    const version = ++this.#version;
    const config = { name, subjects: [name], description: String(version) };
    if (!confirmed)
      return [{ version, messages: 0, hasConsumer: false }, `$JS.API.STREAM.CREATE.${name}`, config];
    if (roll < 0.1) return [undefined, `$JS.API.STREAM.DELETE.${name}`, ''];
    if (roll < 0.2) return [{ ...confirmed, version }, `$JS.API.STREAM.UPDATE.${name}`, config];
    if (roll < 0.8)
      return [{ ...confirmed, messages: confirmed.messages + 1 }, name, this.#world.bodyFor('filler')];
    const shape = { ...confirmed, hasConsumer: !confirmed.hasConsumer };
    if (confirmed.hasConsumer) return [shape, `$JS.API.CONSUMER.DELETE.${name}.c`, ''];
    const request = { stream_name: name, config: { durable_name: 'c', ack_policy: 'explicit' } };
    return [shape, `$JS.API.CONSUMER.CREATE.${name}.c`, request];
  }
}
