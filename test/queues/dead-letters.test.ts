import { describe, expect, test } from 'vitest';
import { godwit, group, nanos, priority, startQueue } from './rig.ts';

async function startWith(dead_letter, deadStream = {}) {
  const rig = await startQueue({ max_deliver: 1, ...godwit({ dead_letter }) }, { retention: 'workqueue' });
  await rig.addStream('DEAD', deadStream);
  return rig;
}

async function kill(rig, headers = {}, verb = '-NAK') {
  await rig.publish(headers, { body: 'work' });
  await rig.advance(2000);
  await rig.answer(await rig.next(), verb);
}

test('a message dies when its last delivery fails, with no pull waiting, and the advisory is sent', async () => {
  const rig = await startQueue({ max_deliver: 2, ack_wait: nanos(1000) });
  const advisories = await rig.listen('$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.S.Q');
  await rig.publish();
  await rig.answer(await rig.next(), '-NAK');
  await rig.next();
  await rig.expectArrivalAfter(1000, advisories);
  expect(JSON.parse(advisories[0].body)).toMatchObject({ stream_seq: 1, deliveries: 2 });
  expect(await rig.counts()).toEqual({ dead: 1 });
});

test.each([
  [undefined, '-NAK', { dead: 1 }, [1, 0]],
  [undefined, '+TERM', {}, [0, 0]],
  ['keep', '-NAK', { dead: 1 }, [1, 0]],
  ['keep', '+TERM', { dead: 1 }, [1, 0]],
  ['dead.a', '-NAK', {}, [0, 1]],
  ['dead.a', '+TERM', {}, [0, 1]],
])(
  'with dead_letter %s, a last %s leaves %o and sends one advisory',
  async (deadLetter, verb, counts, stored) => {
    const rig = await startWith(deadLetter);
    const advisories = await rig.listen(
      `$JS.EVENT.ADVISORY.CONSUMER.${verb === '-NAK' ? 'MAX_DELIVERIES' : 'MSG_TERMINATED'}.>`,
    );
    await kill(rig, {}, verb);
    expect(advisories).toHaveLength(1);
    await rig.crash();
    expect(await rig.counts()).toEqual(counts);
    expect([(await rig.stored()).messages, (await rig.stored('DEAD')).messages]).toEqual(stored);
  },
);

test('keep records the reason of a term', async () => {
  const rig = await startWith('keep');
  await kill(rig, {}, '+TERM no such user');
  await rig.restart();
  expect((await rig.operate('BROWSE.S.Q')).messages).toMatchObject([{ reason: 'terminated: no such user' }]);
});

test('a message published to a group whose first message is dead is delivered', async () => {
  const rig = await startWith(undefined);
  await kill(rig, group('g'));
  await rig.publish(group('g'));
  expect(await rig.pullSeqs()).toEqual([2]);
});

test.each([
  ['REDRIVE', [1, 2]],
  ['DISCARD', [2]],
])('halt_group blocks a group until a %s', async (operation, order) => {
  const rig = await startQueue(godwit({ dead_letter: 'keep', on_dead: 'halt_group' }));
  await kill(rig, group('g'), '+TERM');
  await rig.publishAll(group('g'), group('h'));
  expect(await rig.drain()).toEqual([3]);
  await rig.operate(`${operation}.S.Q`);
  expect(await rig.drain()).toEqual(order);
});

test('turning halt_group off frees the halted groups, and their dead stay dead', async () => {
  const rig = await startQueue(godwit({ dead_letter: 'keep', on_dead: 'halt_group' }));
  await kill(rig, group('g'), '+TERM');
  await rig.publish(group('g'));
  await rig.addQueue('Q', godwit({ dead_letter: 'keep' }));
  expect(await rig.counts()).toEqual({ dead: 1, ready: 1 });
});

describe('a move', () => {
  test('keeps body and headers, less the delay and Nats- headers, and adds the cause', async () => {
    const rig = await startWith('dead.a');
    const kept = { kind: 'x', 'Nats-Msg-Id': 'a', ...group('g'), ...priority(9) };
    await kill(rig, { ...kept, 'godwit-delay': '1s', 'Nats-Expected-Stream': 'S' }, '+TERM no such user');
    expect(await rig.read('DEAD', 1)).toEqual({
      subject: 'dead.a',
      body: 'work',
      headers: {
        ...kept,
        'Godwit-Priority': '9',
        'Godwit-Dead-Reason': 'terminated',
        'Godwit-Dead-Detail': 'no such user',
        'Godwit-Dead-Stream': 'S',
        'Godwit-Dead-Consumer': 'Q',
        'Godwit-Dead-Subject': 's.a',
        'Godwit-Dead-Sequence': '1',
        'Godwit-Dead-Deliveries': '1',
      },
    });
  });

  test('skips dedup', async () => {
    const rig = await startWith('dead.a');
    await rig.publish({ 'Nats-Msg-Id': 'a' }, { subject: 'dead.a' });
    await kill(rig, { 'Nats-Msg-Id': 'a' });
    expect((await rig.read('DEAD', 2)).headers['Godwit-Dead-Reason']).toBe('max_deliver');
  });

  test('is atomic wherever a crash cuts it', async () => {
    const outcomes = new Set();
    for (let turns = 0; turns < 8; turns++) {
      const rig = await startWith('dead.a');
      await rig.publish();
      await rig.crashDuring((await rig.next()).ack, {}, '+TERM', turns);
      outcomes.add(`${(await rig.stored()).messages} left, ${(await rig.stored('DEAD')).messages} moved`);
    }
    expect(outcomes).toEqual(new Set(['1 left, 0 moved', '0 left, 1 moved']));
  });

  test.each([
    ['no stream takes the subject', 'nowhere', {}],
    ['the stream is full', 'dead.a', { max_bytes: 20, discard: 'new' }],
    ['it would go from a file stream into a memory stream', 'dead.a', { storage: 'memory' }],
  ])('leaves the message dead, and logs it, if %s', async (_name, subject, deadStream) => {
    const rig = await startWith(subject, deadStream);
    await kill(rig);
    expect(await rig.counts()).toEqual({ dead: 1 });
    expect(rig.logged()).toMatch(/dead/i);
  });

  test('leaves a message that is a dead letter already', async () => {
    const rig = await startWith('dead.a');
    await rig.addStream('DEADER');
    await rig.addQueue('Q', godwit({ dead_letter: 'deader.a' }), 'DEAD');
    await kill(rig);
    await rig.answer((await rig.wait(1, 'Q', 'DEAD'))[0], '+TERM');
    expect(await rig.operate('STATS.DEAD.Q')).toMatchObject({ dead: 1 });
    expect((await rig.stored('DEADER')).messages).toBe(0);
  });
});

test('Godwit-Dead- headers are stripped from what clients publish', async () => {
  const rig = await startQueue();
  await rig.publish({ 'Godwit-Dead-Subject': 'elsewhere', 'godwit-dead-reason': 'terminated', kind: 'x' });
  expect((await rig.next()).headers).toEqual({ kind: 'x' });
});

test('whoever sets a dead-letter subject needs permission to publish to it', async () => {
  const rig = await startQueue();
  const limited = rig.connect({ mayPublish: (subject) => subject !== 'dead.secret' });
  for (const name of ['Q', 'NEW']) {
    expect((await limited.putQueue(name, godwit({ dead_letter: 'dead.secret' }))).error.description).toMatch(
      /permission/i,
    );
    expect((await limited.putQueue(name, godwit({ dead_letter: 'dead.open' }))).error).toBeUndefined();
  }
});

describe('REDRIVE on a stream', () => {
  test('moves dead letters back, stripped, as new publishes that skip dedup', async () => {
    const rig = await startWith('dead.a');
    await kill(rig, { 'Nats-Msg-Id': 'a' });
    await rig.publish({}, { subject: 'dead.stray' });
    expect((await rig.operate('REDRIVE.DEAD')).count).toBe(1);
    await rig.crash();
    const again = await rig.next();
    expect(again).toMatchObject({ seq: 2, subject: 's.a', body: 'work', deliveries: 1 });
    expect(again.headers).toEqual({ 'Nats-Msg-Id': 'a' });
    expect(await rig.stored('DEAD')).toMatchObject({ messages: 1, first_seq: 2 });
  });

  test('takes seqs, a selector and a limit', async () => {
    const rig = await startWith('dead.a');
    for (let n = 1; n <= 5; n++) await kill(rig, { n });
    for (const request of [{ seqs: [4, 99] }, { selector: 'n = 2' }, { limit: 1 }]) {
      expect((await rig.operate('REDRIVE.DEAD', request)).count).toBe(1);
    }
    expect((await rig.pull(9)).map(({ headers }) => headers.n)).toEqual(['4', '2', '1']);
  });

  test('needs permission to publish to the original subject', async () => {
    const rig = await startWith('dead.a');
    await kill(rig);
    const { error } = await rig
      .connect({ mayPublish: (subject) => subject !== 's.a' })
      .operate('REDRIVE.DEAD');
    expect(error.description).toMatch(/permission/i);
    expect((await rig.stored('DEAD')).messages).toBe(1);
  });

  test('keeps a dead letter that no stream takes back', async () => {
    const rig = await startWith('dead.a');
    await kill(rig);
    await rig.api('STREAM.DELETE.S');
    await rig.operate('REDRIVE.DEAD');
    expect((await rig.stored('DEAD')).messages).toBe(1);
  });
});
