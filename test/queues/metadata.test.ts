import { describe, expect, test } from 'vitest';
import { godwit, group, nanos, startQueue } from './rig.ts';

describe('validation', () => {
  test.each([
    ['an unknown key', godwit({ selecter: 'a = 1' }), /godwit\.selecter/],
    ['a stream key', godwit({ dedup_by: 'id' }), /godwit\.dedup_by/],
    ['a selector with a syntax error', godwit({ selector: 'a = ' }), /position 5/],
    ['group_by token:0', godwit({ group_by: 'token:0' }), /godwit\.group_by/],
    ['group_by header with no name', godwit({ group_by: 'header:' }), /godwit\.group_by/],
    ['a retry wait with no unit', godwit({ retry: '1s,5' }), /godwit\.retry/],
    [
      'retry beside backoff',
      { ...godwit({ retry: '1s' }), backoff: [nanos(1000)], max_deliver: 3 },
      /backoff/,
    ],
    ['a dead-letter subject with a wildcard', godwit({ dead_letter: 'dead.*' }), /godwit\.dead_letter/],
    [
      "a dead-letter subject in the queue's own stream",
      godwit({ dead_letter: 's.dead' }),
      /godwit\.dead_letter/,
    ],
    ['halt_group without keep', godwit({ on_dead: 'halt_group', dead_letter: 'dead.a' }), /keep/],
    ['an unknown on_dead', godwit({ on_dead: 'stop' }), /godwit\.on_dead/],
    ['an unknown on_disconnect', godwit({ on_disconnect: 'drop' }), /godwit\.on_disconnect/],
    ['a rate with no period', godwit({ rate: '100' }), /godwit\.rate/],
    ['a rate of nothing', godwit({ rate: '0/s' }), /godwit\.rate/],
  ])('%s is refused at create and at update, with the cause', async (_name, config, cause) => {
    const rig = await startQueue();
    expect((await rig.putQueue('NEW', config)).error.description).toMatch(cause);
    expect((await rig.putQueue('Q', config)).error.description).toMatch(cause);
  });

  test.each(['none', 'all'])('a queue key is refused with ack_policy %s', async (ack_policy) => {
    const rig = await startQueue();
    expect((await rig.putQueue('NEW', { ack_policy, ...godwit({ rate: '1/s' }) })).error.description).toMatch(
      /explicit/,
    );
  });

  test.each([{ dedup_by: 'body' }, { selector: 'a = 1' }, { unknown: 'x' }])(
    'a stream refuses %o',
    async (keys) => {
      const rig = await startQueue();
      for (const [verb, name] of [
        ['CREATE', 'T'],
        ['UPDATE', 'S'],
      ]) {
        const { error } = await rig.api(`STREAM.${verb}.${name}`, { name, ...godwit(keys) });
        expect(error.description).toContain(`godwit.${Object.keys(keys)[0]}`);
      }
    },
  );

  test.each([
    ['selector', 'a = 1', 'a = 2'],
    ['group_by', 'subject', 'token:1'],
  ])('an update that changes or drops %s is refused', async (key, value, other) => {
    const rig = await startQueue(godwit({ [key]: value }));
    for (const config of [godwit({ [key]: other }), {}]) {
      expect((await rig.putQueue('Q', config)).error.description).toContain(`godwit.${key}`);
    }
    expect((await rig.putQueue('Q', godwit({ [key]: value, retry: '1s' }))).error).toBeUndefined();
  });

  test('a queue with a godwit. key reports _godwit.version, and takes it back on update', async () => {
    const rig = await startQueue(godwit({ retry: '1s' }));
    const { config } = await rig.info();
    expect(config.metadata['_godwit.version']).toMatch(/^\d/);
    expect((await rig.putQueue('Q', config)).error).toBeUndefined();
    expect((await rig.putQueue('PLAIN')).config.metadata?.['_godwit.version']).toBeUndefined();
  });
});

test.each([
  ['subject', [1, 2, 4]],
  ['token:2', [1, 4]],
  ['token:3', [1, 2, 4]],
  ['header:Customer', [1, 3, 4]],
])('group_by %s takes the group from there, not from Godwit-Group', async (group_by, first) => {
  const rig = await startQueue(godwit({ group_by }));
  for (const [subject, Customer] of [
    ['s.a.1', 'x'],
    ['s.a.2', 'x'],
    ['s.a.1', 'y'],
    ['s.b', undefined],
  ]) {
    await rig.publish({ Customer, 'Godwit-Group': 'same' }, { subject });
  }
  expect(await rig.pullSeqs()).toEqual(first);
});

describe('retry', () => {
  test('sets the wait after a plain nak, and the last one repeats', async () => {
    const rig = await startQueue(godwit({ retry: '1s,10s' }));
    await rig.publish();
    const received = await rig.wait(9);
    for (const waitMs of [1000, 10_000, 10_000]) {
      await rig.answer(received.at(-1), '-NAK');
      await rig.expectArrivalAfter(waitMs, received);
    }
  });

  test('sets the wait after an ack timeout', async () => {
    const rig = await startQueue({ ack_wait: nanos(2000), ...godwit({ retry: '5s' }) });
    await rig.publish();
    await rig.expectArrivalAfter(7000, await rig.wait(2));
  });

  test.each(['-NAK', `-NAK {"delay":${nanos(1000)}}`])(
    'frees the max_ack_pending slot after %s',
    async (nak) => {
      const rig = await startQueue({ max_ack_pending: 1, ...godwit({ retry: '1s' }) });
      await rig.publishAll({}, {});
      await rig.answer(await rig.next(), nak);
      const second = await rig.next();
      expect(second.seq).toBe(2);
      await rig.advance(2000);
      expect(await rig.pullSeqs()).toEqual([]);
      await rig.answer(second);
      expect(await rig.pullSeqs()).toEqual([1]);
    },
  );
});

describe('on_disconnect', () => {
  test.each([
    ['redeliver', 'direct', [1]],
    ['redeliver', 'linked', []],
    ['wait', 'direct', []],
    [undefined, 'direct', []],
  ])('%s, when a %s connection closes, redelivers %j', async (on_disconnect, kind, redelivered) => {
    const rig = await startQueue(godwit({ on_disconnect }));
    await rig.publishAll({}, {});
    const worker = rig.connect({ kind });
    await worker.next();
    await rig.connect().next();
    await worker.disconnect();
    expect(await rig.pullSeqs()).toEqual(redelivered);
  });

  test('redeliver ends the leases of a push subscriber and of a TAKE', async () => {
    const rig = await startQueue({ deliver_subject: 'push', ...godwit({ on_disconnect: 'redeliver' }) });
    await rig.publishAll({}, {});
    const worker = rig.connect();
    await worker.operate('TAKE.S.Q', { seq: 2 });
    await worker.listen('push');
    await worker.disconnect();
    expect((await rig.listen('push')).map(({ deliveries }) => deliveries)).toEqual([2, 2]);
  });

  test('redeliver leaves a pushed lease that is on its way to another worker', async () => {
    const rig = await startQueue({ deliver_subject: 'push', ...godwit({ on_disconnect: 'redeliver' }) });
    const leaving = rig.connect();
    const [first] = await rig.publish(group('g')).then(() => leaving.listen('push'));
    const received = await rig.connect().listen('push');
    leaving.client.send(first.ack, '-NAK');
    await rig.takeTurns(1);
    await leaving.disconnect();
    expect(received).toMatchObject([{ deliveries: 2 }]);
  });

  test('redeliver leaves a lease that has passed to another worker', async () => {
    const rig = await startQueue(godwit({ on_disconnect: 'redeliver' }));
    await rig.publish();
    const worker = rig.connect();
    await worker.answer(await worker.next(), '-NAK');
    await rig.next();
    await worker.disconnect();
    expect(await rig.counts()).toEqual({ in_flight: 1 });
  });
});

test.each([
  ['10/s', 1000],
  ['10/m', 60_000],
])('rate %s caps deliveries across all workers', async (rate, periodMs) => {
  const rig = await startQueue({ ack_wait: nanos(3_600_000), ...godwit({ rate }) });
  await rig.publishAll(...Array(100).fill({}));
  await rig.advance(10 * periodMs);
  const workers = [await rig.wait(100), await rig.wait(100)];
  await rig.advance(periodMs - 2);
  expect(workers.flat().length).toBe(10);
  await rig.advance(4 * periodMs);
  expect(workers.flat().length).toBeGreaterThanOrEqual(49);
  expect(workers.flat().length).toBeLessThanOrEqual(50);
});

test('a raised rate applies at once', async () => {
  const rig = await startQueue(godwit({ rate: '1/h' }));
  await rig.publishAll({}, {});
  const received = await rig.wait(2);
  await rig.putQueue('Q', godwit({ rate: '10/s' }));
  await rig.advance(200);
  expect(received).toHaveLength(2);
});

test('dedup_by content makes subject and body the id of a message that has none', async () => {
  const rig = await startQueue({}, godwit({ dedup_by: 'content' }));
  const publish = (subject, body, headers) => rig.publish(headers, { subject, body });
  await publish('s.a', 'bc');
  await rig.crash();
  expect(await publish('s.a', 'bc', { other: 'header' })).toMatchObject({ seq: 1, duplicate: true });
  expect(await publish('s.ab', 'c')).toEqual({ stream: 'S', seq: 2 });
  expect(await publish('s.a', 'bd')).toEqual({ stream: 'S', seq: 3 });
  expect(await publish('s.a', 'bc', { 'Nats-Msg-Id': 'own' })).toEqual({ stream: 'S', seq: 4 });
});
