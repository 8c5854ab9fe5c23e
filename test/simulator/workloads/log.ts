import assert from 'node:assert/strict';
import { between, pick } from '../../support/seeded-random.ts';
import { DAY_NANOS, isRefused, nameIn, type Workload, type World } from '../world.ts';

interface Entry {
  name: string;
  subject: string;
  body: string;
  /** Known once a PubAck or a read has given it. */
  seq?: number;
  removal?: 'asked' | 'confirmed';
  ack?: 'sent' | 'confirmed';
}

/** Publishes with ids and retries them, deletes and purges, and reads through a plain durable consumer. */
export class LogWorkload implements Workload {
  readonly #world: World;
  readonly #entries = new Map<string, Entry>();
  #lastSequence = 0;
  #held = [];

  constructor(world: World) {
    this.#world = world;
  }

  async setUp() {
    await this.#world.addStream('LOG', { subjects: ['log.*'], duplicate_window: 100 * DAY_NANOS });
    await this.#world.addConsumer('LOG', 'reader', { ack_wait: 1e9 });
  }

  async act() {
    const { random } = this.#world;
    const roll = random();
    const known = [...this.#entries.values()];
    if (roll < 0.4 || known.length === 0) await this.#publish(this.#newEntry());
    else if (roll < 0.52) await this.#publish(pick(random, known));
    else if (roll < 0.58) await this.#delete(pick(random, known));
    else if (roll < 0.63) await this.#purge(known);
    else if (roll < 0.75) this.#held.push(...(await this.#pull(between(random, 1, 6))));
    else if (this.#held.length > 0)
      await this.#ack(this.#held.splice(between(random, 0, this.#held.length - 1), 1)[0]);
  }

  async check() {
    const stored = await this.#world.contentsOf('LOG');
    const { state } = await this.#world.api('STREAM.INFO.LOG');
    assert(
      state.last_seq >= this.#lastSequence,
      `LOG went back from ${this.#lastSequence} to ${state.last_seq}`,
    );
    assert.equal(state.messages, stored.length);
    for (const { name, seq, data, subject } of stored) {
      const entry = this.#entries.get(name);
      assert(entry?.body === data && entry.subject === subject, `LOG ${seq} was never published`);
      assert.notEqual(entry.removal, 'confirmed', `${name} came back after its removal`);
      this.#noteSequence(entry, seq);
    }
    const names = new Set(stored.map(({ name }) => name));
    for (const entry of this.#entries.values()) {
      assert(!entry.seq || entry.removal || names.has(entry.name), `${entry.name} was confirmed and is lost`);
      if (entry.removal) entry.removal = names.has(entry.name) ? undefined : 'confirmed';
    }
  }

  async finish() {
    const unread = () =>
      [...this.#entries.values()].filter(({ seq, removal, ack }) => seq && !removal && !ack);
    for (let round = 0; round < 8; round++) {
      await Promise.all((await this.#pull(1000)).map((delivery) => this.#ack(delivery)));
      await this.#world.sleep(700);
    }
    assert.deepEqual(unread(), [], 'the reader never got these');
    const info = await this.#world.api('CONSUMER.INFO.LOG.reader');
    assert.deepEqual([info.num_pending, info.num_ack_pending], [0, 0]);
  }

  #newEntry(): Entry {
    const name = `entry${this.#entries.size}`;
    const entry = {
      name,
      subject: `log.${pick(this.#world.random, ['a', 'b', 'c'])}`,
      body: this.#world.bodyFor(name),
    };
    this.#entries.set(name, entry);
    return entry;
  }

  #noteSequence(entry: Entry, seq: number) {
    assert.equal(seq, entry.seq ?? seq, `${entry.name} is stored twice, or has moved`);
    entry.seq = seq;
    this.#lastSequence = Math.max(this.#lastSequence, seq);
  }

  async #publish(entry: Entry) {
    const lastBefore = this.#lastSequence;
    const wasStored = entry.seq !== undefined;
    const reply = await this.#world.publish(entry.subject, entry.body, { 'Nats-Msg-Id': entry.name });
    if (isRefused(this.#world, reply)) return;
    assert(reply.duplicate || !wasStored, `the id ${entry.name} was forgotten`);
    assert(reply.duplicate || reply.seq > lastBefore, `${entry.name} got the used sequence ${reply.seq}`);
    this.#noteSequence(entry, reply.seq);
    this.#world.count(reply.duplicate ? 'duplicates' : 'publishes');
  }

  async #remove(entries: Entry[], subject: string, request: object) {
    for (const entry of entries) entry.removal ??= 'asked';
    const reply = await this.#world.api(subject, request);
    if (reply.error) return;
    for (const entry of entries) entry.removal = 'confirmed';
    this.#world.count('deletes and purges');
  }

  async #delete(entry: Entry) {
    if (entry.seq) await this.#remove([entry], 'STREAM.MSG.DELETE.LOG', { seq: entry.seq, no_erase: true });
  }

  async #purge(known: Entry[]) {
    const { random } = this.#world;
    const seq = between(random, 0, this.#lastSequence);
    if (seq < 2) return;
    const filter = pick(random, [undefined, 'log.a', 'log.b']);
    const covered = known.filter((entry) => entry.seq < seq && (!filter || entry.subject === filter));
    await this.#remove(covered, 'STREAM.PURGE.LOG', { seq, filter });
  }

  async #pull(batch: number) {
    const settled = new Set([...this.#entries.values()].filter(({ ack }) => ack === 'confirmed'));
    const deliveries = await this.#world.pull('LOG', 'reader', batch);
    for (const { data, seq } of deliveries) {
      const entry = this.#entries.get(nameIn(data));
      assert.equal(data, entry?.body);
      assert(!settled.has(entry), `${entry.name} came back after a confirmed ack`);
      this.#noteSequence(entry, seq);
    }
    return deliveries;
  }

  async #ack(delivery) {
    const entry = this.#entries.get(nameIn(delivery.data));
    entry.ack ??= 'sent';
    assert(await this.#world.answer(delivery, '+ACK'));
    entry.ack = 'confirmed';
    this.#world.count('acks');
  }
}
