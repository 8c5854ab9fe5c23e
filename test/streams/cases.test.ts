import { describe, expect, it } from 'vitest';
import { floorOf, SECOND, SimulatedServer, sequencesOf } from '../support/simulated-server.ts';

const MAX_DELIVERIES = '$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.S.C';

async function start(stream = {}, consumer = undefined, subjects = []) {
  const server = await SimulatedServer.start();
  await server.addStream({ name: 'S', subjects: ['*'], ...stream });
  if (consumer) await server.addConsumer('S', { durable_name: 'C', ...consumer });
  for (const subject of subjects) await server.publish(subject, 'x');
  return server;
}

describe('running out of deliveries', () => {
  it('keeps the message in a work queue, never redelivers it, and moves the floor past it', async () => {
    const server = await start({ retention: 'workqueue' }, { max_deliver: 2, ack_wait: SECOND }, ['a', 'a']);
    const [, second] = await server.pull('S', 'C', 2);
    await server.ack(second);
    await server.advance(1001);
    expect(await server.pull('S', 'C')).toMatchObject([{ seq: 1, delivered: 2 }]);
    await server.advance(1001);
    await server.publish('a');
    await server.ack((await server.pull('S', 'C'))[0]);
    for (const _ of ['before the crash', 'after it']) {
      await server.advance(5000);
      expect(await server.pull('S', 'C')).toEqual([]);
      expect((await server.streamState('S')).messages).toBe(1);
      const info = await server.consumerInfo('S', 'C');
      expect(info).toMatchObject({ num_ack_pending: 0, num_redelivered: 1, num_pending: 0 });
      expect(floorOf(info)).toEqual([4, 3]);
      await server.crash();
    }
  });

  it('is announced when the last ack_wait ends, with no pull waiting', async () => {
    const server = await start({}, { max_deliver: 2, ack_wait: SECOND }, ['a']);
    const advisories = server.subscribe(MAX_DELIVERIES);
    await server.pull('S', 'C');
    await server.advance(1001);
    expect(await server.pull('S', 'C')).toMatchObject([{ delivered: 2 }]);
    await server.advance(990);
    expect(advisories).toHaveLength(0);
    await server.advance(20);
    expect(advisories).toHaveLength(1);
    await server.advance(60_000);
    expect(advisories.map(({ data }) => JSON.parse(data))).toMatchObject([{ stream_seq: 1, deliveries: 2 }]);
  });

  it('is announced once when max_deliver is lowered below the deliveries made', async () => {
    const server = await start({}, {}, ['a']);
    const advisories = server.subscribe(MAX_DELIVERIES);
    for (let round = 0; round < 3; round++) await server.ack((await server.pull('S', 'C'))[0], '-NAK');
    await server.addConsumer('S', { durable_name: 'C', max_deliver: 1 });
    expect(advisories).toHaveLength(1);
    await server.advance(60_000);
    expect(await server.pull('S', 'C')).toEqual([]);
    expect(advisories).toHaveLength(1);
  });
});

describe('acks', () => {
  it('does not stretch the delay of a nak by backoff', async () => {
    const server = await start({}, { backoff: [0.5 * SECOND, 1.5 * SECOND] }, ['a']);
    await server.pull('S', 'C');
    await server.advance(501);
    await server.ack((await server.pull('S', 'C'))[0], `-NAK {"delay":${0.2 * SECOND}}`);
    await server.advance(198);
    expect(await server.pull('S', 'C')).toEqual([]);
    await server.advance(3);
    expect(await server.pull('S', 'C')).toMatchObject([{ seq: 1, delivered: 3 }]);
  });

  it('moves the floor by first deliveries, across a redelivery', async () => {
    const server = await start({}, {}, ['a', 'a', 'a', 'a']);
    const floor = async () => floorOf(await server.consumerInfo('S', 'C'));
    const [first, second, third, fourth] = await server.pull('S', 'C', 4);
    await server.ack(first);
    await server.ack(third);
    await server.ack(second, '-NAK');
    expect(await floor()).toEqual([1, 1]);
    await server.ack((await server.pull('S', 'C'))[0]);
    expect(await floor()).toEqual([3, 3]);
    await server.ack(fourth);
    expect(await floor()).toEqual([5, 4]);
  });
});

describe('dedup', () => {
  const id = { 'Nats-Msg-Id': 'k' };
  const removals = {
    ack: async (server) => server.ack((await server.pull('S', 'C'))[0]),
    purge: (server) => server.api('STREAM.PURGE.S'),
  };

  it.each([
    ['ack', 'restart'],
    ['ack', 'crash'],
    ['purge', 'restart'],
    ['purge', 'crash'],
  ])('remembers an id after %s and %s', async (removal, stop) => {
    const server = await start({ retention: 'workqueue', duplicate_window: 3600 * SECOND }, {});
    await server.publish('a', 'x', id);
    await removals[removal](server);
    expect((await server.streamState('S')).messages).toBe(0);
    await server.advance(3_000_000);
    await server[stop]();
    expect(await server.publish('a', 'x', id)).toMatchObject({ seq: 1, duplicate: true });
  });

  it('does not extend the window by a duplicate', async () => {
    const server = await start({ duplicate_window: SECOND });
    const answers = [];
    for (let round = 0; round < 3; round++) {
      const { seq, duplicate } = await server.publish('a', 'x', id);
      answers.push([seq, duplicate]);
      await server.advance(700);
    }
    expect(answers).toEqual([
      [1, undefined],
      [1, true],
      [2, undefined],
    ]);
  });

  it('reads the id by its whole header name, with or without a space', async () => {
    const server = await start();
    const publishWith = (line) => server.publish('a', 'x', Buffer.from(`NATS/1.0\r\n${line}\r\n\r\n`));
    expect(await publishWith('Original-Nats-Msg-Id: k')).toEqual({ stream: 'S', seq: 1 });
    expect(await publishWith('Original-Nats-Msg-Id: k')).toEqual({ stream: 'S', seq: 2 });
    expect(await publishWith('Nats-Msg-Id:k')).toEqual({ stream: 'S', seq: 3 });
    expect(await publishWith('Nats-Msg-Id: k')).toEqual({ stream: 'S', seq: 3, duplicate: true });
  });
});

describe('removing messages', () => {
  it.each([
    ['file', 2],
    ['memory', 3],
  ])('refuses what passes max_bytes in %s storage, and drops nothing confirmed', async (storage, fitting) => {
    const server = await start({ storage, max_bytes: 100, discard: 'new' });
    const codes = [];
    for (let round = 0; round < 5; round++)
      codes.push((await server.publish('four', '0123456789')).error?.err_code);
    expect(codes).toEqual(codes.map((_, index) => (index < fitting ? undefined : 10077)));
    expect(await server.streamState('S')).toMatchObject({ messages: fitting, first_seq: 1 });
  });

  it('skips nothing on other subjects when one subject is purged', async () => {
    const server = await start({}, { filter_subjects: ['a', 'b'] }, ['b', 'b', 'a']);
    await server.api('STREAM.PURGE.S', { filter: 'a' });
    expect(sequencesOf(await server.pull('S', 'C', 5))).toEqual([1, 2]);
  });

  it('drops from an interest stream what a narrowed consumer no longer wants', async () => {
    const server = await start({ retention: 'interest' }, { filter_subjects: ['a', 'b'] }, ['a', 'b', 'c']);
    expect(await server.streamState('S')).toMatchObject({ messages: 2, last_seq: 3 });
    await server.addConsumer('S', { durable_name: 'C', filter_subjects: ['a'] });
    expect(await server.streamState('S')).toMatchObject({ messages: 1, last_seq: 3 });
  });

  it('counts pending down through the last message of each subject', async () => {
    const server = await start({ max_msgs_per_subject: 5 }, undefined, ['k1', 'k1', 'k2', 'k3', 'k4', 'k5']);
    await server.addConsumer('S', {
      durable_name: 'C',
      deliver_policy: 'last_per_subject',
      filter_subject: '*',
    });
    const deliveries = await server.pull('S', 'C', 10);
    expect(sequencesOf(deliveries)).toEqual([2, 3, 4, 5, 6]);
    expect(deliveries.map(({ pending }) => pending)).toEqual([4, 3, 2, 1, 0]);
  });
});
