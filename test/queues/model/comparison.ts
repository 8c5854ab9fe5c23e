import assert from 'node:assert/strict';
import { nanos, STATES } from '../rig.ts';
import { STEP_MS } from './scenarios.ts';
import { StreamModel } from './stream-model.ts';

/** The server's time runs some microseconds ahead of the clock, and its timers round up. */
const SLACK_MS = STEP_MS / 5;

const limit = (value) => (value === Infinity ? -1 : value);

export function configOf(name, settings) {
  const { kinds, retryMs, deadLetter } = settings;
  return {
    ack_wait: nanos(settings.ackWaitMs),
    max_deliver: limit(settings.maxDeliver),
    max_ack_pending: settings.maxAckPending,
    filter_subject: settings.filter,
    deliver_subject: settings.isPush ? `push.${name}` : undefined,
    metadata: {
      'godwit.selector': kinds && `kind IN ('${kinds.join("', '")}')`,
      'godwit.group_by': settings.groupBy,
      'godwit.retry': retryMs?.map((waitMs) => `${waitMs}ms`).join(','),
      'godwit.dead_letter': deadLetter === 'move' ? 'dead.letters' : deadLetter,
      'godwit.on_dead': settings.haltsGroup ? 'halt_group' : undefined,
    },
  };
}

/** A server and the model side by side, and the checks that they agree. */
export class Comparison {
  /** What the server delivered and the model has not yet confirmed. */
  arrivals = [];
  /** Every confirmed delivery, so that steps can answer current and stale ones. */
  history = [];
  results = 0;

  constructor(rig, streamSettings) {
    Object.assign(this, { rig, streamSettings });
  }

  async create(queueSettings) {
    const { storage, retention, maxMessages, maxAgeMs } = this.streamSettings;
    this.model = new StreamModel(this.streamSettings, this.model?.now ?? this.rig.now);
    Object.assign(this, { history: [], results: 0 });
    const max_age = maxAgeMs === Infinity ? 0 : nanos(maxAgeMs);
    await this.rig.addStream('S', { storage, retention, max_msgs: limit(maxMessages), max_age });
    await this.rig.addStream('DEAD', { storage });
    await this.rig.addStream('OUT', { storage });
    for (const [index, settings] of queueSettings.entries()) await this.addQueue(`Q${index}`, settings);
  }

  async addQueue(name, wanted) {
    const overlaps = this.model.queues.some((queue) => !queue.settings.kinds);
    const needsSelector = this.streamSettings.retention === 'workqueue' && overlaps;
    const settings = needsSelector ? { ...wanted, kinds: wanted.kinds ?? ['x', 'y'] } : wanted;
    await this.rig.addQueue(name, configOf(name, settings));
    this.model.addQueue(name, settings);
  }

  async listenToPushes() {
    for (const name of ['Q0', 'Q1'])
      await this.rig.listen(`push.${name}`, (delivery) => this.arrivals.push({ delivery }));
  }

  /** Each delivery must be the one that the model would make, and none may be left owing. */
  confirmDeliveries() {
    for (const { delivery, pull } of this.arrivals.splice(0)) {
      const queue = this.model.queues.find(({ name }) => name === delivery.queue);
      const expected = queue.candidates().map((entry) => entry.message.seq);
      assert(
        expected.includes(delivery.seq),
        `${queue.name} delivered ${delivery.seq}, not one of [${expected}]`,
      );
      if (!queue.settings.isPush) assert.equal(pull, queue.servePull(), 'a pull was served out of turn');
      this.confirmLease(queue, delivery);
    }
    for (const queue of this.model.queues.filter((queue) => queue.wantsMessages)) {
      const owed = queue.candidates().map((entry) => entry.message.seq);
      assert(owed.length === 0, `${queue.name} did not deliver [${owed}]`);
    }
  }

  confirmLease(queue, delivery) {
    const entry = queue.entryOf(delivery.seq);
    queue.lease(entry);
    assert.deepEqual(
      [delivery.deliveries, delivery.consumerSeq, delivery.pending, delivery.body],
      [entry.deliveries, entry.consumerSeq, queue.pendingCount, `body ${delivery.seq}`],
    );
    this.history.push({ queue, entry, delivery });
  }

  /** Stops at each of the model's deadlines, where nothing may have come early. */
  async advance(durationMs) {
    const endMs = this.model.now + durationMs;
    for (
      let deadlineMs = this.model.nextDeadlineMs;
      deadlineMs <= endMs;
      deadlineMs = this.model.nextDeadlineMs
    ) {
      await this.rig.advanceTo(deadlineMs - 1);
      this.confirmDeliveries();
      await this.rig.advanceTo(deadlineMs + SLACK_MS);
      this.model.moveTo(deadlineMs);
      this.confirmDeliveries();
    }
    await this.rig.advanceTo(endMs);
    this.model.moveTo(endMs);
    this.confirmDeliveries();
  }

  async compareCounts() {
    const { messages, last_seq } = await this.rig.stored('S');
    assert.deepEqual(
      { messages, last_seq },
      { messages: this.model.messages.length, last_seq: this.model.lastSeq },
    );
    for (const queue of this.model.queues) await this.#compareQueue(queue);
  }

  async compareOutput() {
    assert.equal((await this.rig.stored('OUT')).messages, this.results);
    const letters = [];
    for (let seq = (await this.rig.stored('DEAD')).last_seq; seq > 0; seq--) {
      const { headers } = await this.rig.read('DEAD', seq);
      letters.push(
        ['Consumer', 'Sequence', 'Reason', 'Deliveries']
          .map((name) => headers[`Godwit-Dead-${name}`])
          .join(' '),
      );
    }
    assert.deepEqual(letters.sort(), this.model.deadLetters.toSorted());
  }

  async #compareQueue(queue) {
    const { oldest_ready_age, ...stats } = await this.rig.operate(`STATS.S.${queue.name}`);
    const counts = Object.fromEntries(STATES.map((state) => [state, queue.inState(state).length]));
    assert.deepEqual(Object.fromEntries(STATES.map((state) => [state, stats[state]])), counts);
    const oldestMs = Math.min(this.model.now, ...queue.inState('ready').map((entry) => entry.readyMs));
    const ageErrorMs = oldest_ready_age / 1e6 - (this.model.now - oldestMs);
    assert(Math.abs(ageErrorMs) <= SLACK_MS, `oldest_ready_age of ${queue.name} is off by ${ageErrorMs} ms`);

    const stored = queue.entries.toSorted((one, other) => one.message.seq - other.message.seq);
    const { messages } = await this.rig.operate(`BROWSE.S.${queue.name}`, { limit: 200 });
    assert.deepEqual(
      messages.map(({ seq, state, deliveries, priority, group }) =>
        [seq, state, deliveries, priority, group].join(' '),
      ),
      stored.map((entry) =>
        [
          entry.message.seq,
          queue.stateOf(entry),
          entry.deliveries,
          entry.message.priority,
          entry.isRemoved ? '' : entry.group,
        ].join(' '),
      ),
    );

    const { num_pending, num_ack_pending, delivered, ack_floor } = await this.rig.info(queue.name);
    assert.deepEqual(
      { num_pending, num_ack_pending, deliveries: delivered.consumer_seq },
      {
        num_pending: queue.pendingCount,
        num_ack_pending: queue.slotsHeld,
        deliveries: queue.deliveryCount,
      },
    );
    if (queue.deliveryCount > 0)
      assert.equal(delivered.stream_seq, queue.highestDelivered, 'delivered.stream_seq');
    const owed = stored.find((entry) => !entry.hasDied && !entry.isRemoved);
    assert(ack_floor.stream_seq >= (queue.ackFloor ?? 0), 'the ack floor retreated');
    assert(!owed || ack_floor.stream_seq < owed.message.seq, `the ack floor passed ${owed?.message.seq}`);
    queue.ackFloor = ack_floor.stream_seq;
  }
}
