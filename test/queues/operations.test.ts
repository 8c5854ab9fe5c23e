import { describe, expect, test } from 'vitest';
import { godwit, group, nanos, priority, startQueue } from './rig.ts';

async function startWithDead(...headers) {
  const rig = await startQueue(godwit({ dead_letter: 'keep' }), { retention: 'workqueue' });
  await rig.publishAll(...headers);
  for (const delivery of await rig.pull(99)) await rig.answer(delivery, '+TERM');
  return rig;
}

test.each([
  ['STATS.NONE.Q', {}, 404],
  ['STATS.S.NONE', {}, 404],
  ['STATS.S.READER', {}, 400],
  ['BROWSE.S.Q', { state: 'sleeping' }, 400],
  ['BROWSE.S.Q', { selector: 'a =' }, 400],
  ['BROWSE.S.Q', { limit: 'ten' }, 400],
  ['TAKE.S.Q', {}, 400],
  ['CANCEL.S', {}, 400],
  ['REDRIVE.S.Q', { state: 'ready' }, 400],
  ['DISCARD.S.Q', { seq: 1 }, 400],
])("%s with %o gets an error in JetStream's shape", async (operation, request, code) => {
  const rig = await startQueue();
  await rig.addQueue('READER', { ack_policy: 'none' });
  const { error } = await rig.operate(operation, request);
  expect(error).toEqual({ code, err_code: expect.any(Number), description: expect.any(String) });
});

test('STATS gives the age of the oldest ready message in nanoseconds, from when it became ready', async () => {
  const rig = await startQueue();
  await rig.publish({ 'Godwit-Delay': '1s' });
  expect((await rig.operate('STATS.S.Q')).oldest_ready_age).toBe(0);
  await rig.advance(5000);
  await rig.publish(priority(9));
  expect((await rig.operate('STATS.S.Q')).oldest_ready_age / 1e9).toBeCloseTo(4);
});

describe('BROWSE', () => {
  test('describes each message and changes no count', async () => {
    const rig = await startQueue();
    await rig.publish({ ...group('g'), ...priority(7), 'Godwit-Delay': '1h' }, { body: 'work' });
    await rig.publish();
    const [message] = (await rig.operate('BROWSE.S.Q')).messages;
    expect(message).toMatchObject({
      seq: 1,
      subject: 's.a',
      data: btoa('work'),
      state: 'delayed',
      deliveries: 0,
      priority: 7,
      group: 'g',
    });
    expect(atob(message.hdrs)).toContain('Godwit-Group: g');
    expect(Date.parse(message.due) - Date.parse(message.time)).toBe(3_600_000);
    expect(await rig.counts()).toEqual({ delayed: 1, ready: 1 });
    expect(await rig.next()).toMatchObject({ seq: 2, deliveries: 1, consumerSeq: 1 });
  });

  test('filters by state and selector, and pages by sequence', async () => {
    const rig = await startQueue();
    await rig.publishAll(
      { n: 1 },
      { n: 2, ...group('g') },
      { n: 3, ...group('g') },
      { n: 4, ...priority(9) },
    );
    expect(await rig.browse({ state: 'ready' })).toEqual([1, 2, 4]);
    expect(await rig.browse({ state: 'ready', selector: 'n > 1' })).toEqual([2, 4]);
    const page = await rig.operate('BROWSE.S.Q', { limit: 3 });
    expect(page.messages).toHaveLength(3);
    expect(await rig.browse({ after: page.next })).toEqual([4]);
  });

  test('never exceeds max_payload', async () => {
    const rig = await startQueue();
    for (let count = 0; count < 6; count++)
      await rig.publish({}, { body: 'x'.repeat(count < 5 ? 300_000 : 1_000_000) });
    const pages = await rig.pages('BROWSE.S.Q');
    expect(Math.max(...pages.map((page) => JSON.stringify(page).length))).toBeLessThanOrEqual(2 ** 20);
    expect(pages.flatMap(({ messages }) => messages.map(({ seq }) => seq))).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test('with a selector scans a bounded amount, and returns next', async () => {
    const rig = await startQueue();
    await rig.publishAll(...Array(25_000).fill({}), { kind: 'image' });
    const pages = await rig.pages('BROWSE.S.Q', { selector: "kind = 'image'" });
    expect(pages.length).toBeGreaterThan(1);
    expect(pages.flatMap(({ messages }) => messages)).toMatchObject([{ seq: 25_001 }]);
    expect((await rig.pages('TAKE.S.Q', { selector: "kind = 'image'" })).at(-1).message.seq).toBe(25_001);
  });

  test.each([
    [undefined, 5000],
    [nanos(1000), 1000],
  ])('with a mark and mark_ttl %s skips what that mark returned for %i ms', async (mark_ttl, lifeMs) => {
    const rig = await startQueue();
    await rig.publishAll({}, {});
    expect(await rig.browse({ mark: 'm', mark_ttl, limit: 1 })).toEqual([1]);
    expect(await rig.browse({ mark: 'other' })).toEqual([1, 2]);
    await rig.advance(lifeMs - 10);
    expect(await rig.browse({ mark: 'm', mark_ttl })).toEqual([2]);
    await rig.advance(20);
    expect(await rig.browse({ mark: 'm' })).toEqual([1]);
    expect(await rig.pullSeqs()).toEqual([1, 2]);
  });
});

describe('TAKE', () => {
  test('leases one ready message by sequence or selector, and gives its ack subject', async () => {
    const rig = await startQueue();
    await rig.publishAll({ n: 1 }, { n: 2 }, { n: 3 }, { n: 4 });
    const taken = await rig.operate('TAKE.S.Q', { seq: 3 });
    expect(taken.message).toMatchObject({ seq: 3, state: 'in_flight', deliveries: 1 });
    expect((await rig.operate('TAKE.S.Q', { selector: 'n = 2' })).message.seq).toBe(2);
    await rig.answer(taken);
    await rig.crash();
    expect(await rig.drain()).toEqual([1, 4]);
    await rig.advance(31_000);
    expect(await rig.drain()).toEqual([2]);
  });

  test('answers 404 for a message that is in flight, blocked, delayed or absent', async () => {
    const rig = await startQueue();
    await rig.publishAll(group('g'), group('g'), { 'Godwit-Delay': '1h' });
    await rig.next();
    for (const request of [{ seq: 1 }, { seq: 2 }, { seq: 3 }, { seq: 4 }, { selector: 'TRUE' }]) {
      expect((await rig.operate('TAKE.S.Q', request)).error.code).toBe(404);
    }
  });
});

describe('CANCEL', () => {
  test('succeeds only if no queue was ever handed the message, and then none will be', async () => {
    const rig = await startQueue();
    await rig.addQueue('OTHER');
    await rig.publishAll({}, priority(9), {});
    await rig.answer(await rig.next('OTHER'));
    await rig.restart();
    expect(await rig.operate('CANCEL.S', { seq: 1 })).toMatchObject({ cancelled: true });
    expect(await rig.operate('CANCEL.S', { seq: 2 })).toMatchObject({
      cancelled: false,
      reason: 'delivered',
    });
    expect(await rig.operate('CANCEL.S', { seq: 1 })).toMatchObject({
      cancelled: false,
      reason: 'not_found',
    });
    await rig.crash();
    expect([await rig.drain(), await rig.drain('OTHER')]).toEqual([[2, 3], [3]]);
  });

  test('remembers a delivery by a queue that has since been deleted', async () => {
    const rig = await startQueue();
    await rig.publishAll({}, {});
    await rig.next();
    await rig.api('CONSUMER.DELETE.S.Q');
    await rig.restart();
    expect(await rig.operate('CANCEL.S', { seq: 1 })).toMatchObject({
      cancelled: false,
      reason: 'delivered',
    });
    expect(await rig.operate('CANCEL.S', { seq: 2 })).toMatchObject({ cancelled: true });
  });

  test('finds a delayed message by msg_id, also past the dedup window', async () => {
    const rig = await startQueue({}, { duplicate_window: nanos(1000) });
    await rig.publishAll(
      { 'Nats-Msg-Id': 'a', 'Godwit-Delay': '1h' },
      { 'Nats-Msg-Id': 'b', 'Godwit-Delay': '1h' },
    );
    await rig.advance(600_000);
    await rig.restart();
    expect(await rig.operate('CANCEL.S', { msg_id: 'b' })).toMatchObject({ cancelled: true });
    expect(await rig.operate('CANCEL.S', { msg_id: 'c' })).toMatchObject({
      cancelled: false,
      reason: 'not_found',
    });
    await rig.advance(3_600_000);
    expect(await rig.drain()).toEqual([1]);
  });

  test.each(['deny_delete', 'sealed'])('obeys %s', async (setting) => {
    const rig = await startQueue({}, { deny_delete: setting === 'deny_delete' });
    await rig.publish({ 'Godwit-Delay': '1h' });
    await rig.api('STREAM.UPDATE.S', { ...(await rig.api('STREAM.INFO.S')).config, [setting]: true });
    expect((await rig.operate('CANCEL.S', { seq: 1 })).error).toBeDefined();
    expect((await rig.stored()).messages).toBe(1);
  });
});

describe('REDRIVE and DISCARD on a queue', () => {
  test("a dead message starts its attempts afresh, at its group's tail", async () => {
    const rig = await startWithDead(group('g'), group('g'), group('g'));
    expect((await rig.operate('REDRIVE.S.Q')).count).toBe(1);
    await rig.answer(await rig.next());
    await rig.answer(await rig.next());
    expect(await rig.next()).toMatchObject({ seq: 1, deliveries: 1 });
  });

  test('a retrying message whose wait is over keeps its place', async () => {
    const rig = await startQueue();
    await rig.publishAll({}, {});
    for (const delivery of (await rig.pull(2)).reverse()) await rig.answer(delivery, '-NAK');
    await rig.operate('REDRIVE.S.Q', { state: 'retrying' });
    expect(await rig.pullSeqs()).toEqual([2, 1]);
  });

  test('delayed and retrying messages are released for this queue only', async () => {
    const rig = await startQueue(godwit({ retry: '1h' }));
    await rig.addQueue('OTHER');
    await rig.publishAll({}, { 'Godwit-Delay': '1h' });
    await rig.answer(await rig.next(), '-NAK');
    expect((await rig.operate('REDRIVE.S.Q')).count).toBe(0);
    for (const state of ['delayed', 'retrying'])
      expect((await rig.operate('REDRIVE.S.Q', { state })).count).toBe(1);
    expect(await rig.pull(9)).toMatchObject([
      { seq: 1, deliveries: 2 },
      { seq: 2, deliveries: 1 },
    ]);
    expect(await rig.counts('OTHER')).toEqual({ ready: 1, delayed: 1 });
  });

  test.each([
    ['REDRIVE', 5],
    ['DISCARD', 2],
  ])('%s takes seqs, a selector and a limit, and counts only dead messages', async (operation, stored) => {
    const rig = await startWithDead({ n: 1 }, { n: 2 }, { n: 3 }, { n: 4 });
    await rig.publish({ n: 2 });
    expect((await rig.operate(`${operation}.S.Q`, { seqs: [] })).count).toBe(0);
    for (const request of [{ seqs: [4, 4, 5, 99] }, { selector: 'n = 2' }, { limit: 1 }]) {
      expect((await rig.operate(`${operation}.S.Q`, request)).count).toBe(1);
    }
    expect(await rig.browse({ state: 'dead' })).toEqual([3]);
    expect((await rig.stored()).messages).toBe(stored);
  });
});
