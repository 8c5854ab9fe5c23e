import { describe, expect, test } from 'vitest';
import { godwit, group, priority, startQueue } from './rig.ts';

const workQueue = { retention: 'workqueue' };

test('one image behind 1,000 videos is delivered at once, and the videos are untouched', async () => {
  const rig = await startQueue(godwit({ selector: "kind = 'image'" }), workQueue);
  await rig.publishAll(...Array(1000).fill({ kind: 'video' }), { kind: 'image' });
  expect((await rig.info()).num_pending).toBe(1);
  expect(await rig.drain()).toEqual([1001]);
  await rig.addQueue('VIDEOS');
  const videos = await rig.pull(1000, 'VIDEOS');
  expect(videos.filter(({ deliveries }) => deliveries === 1)).toHaveLength(1000);
});

test('a selector sees quoted names, the first of a repeated header, $subject and $priority', async () => {
  const rig = await startQueue(
    godwit({ selector: `"Correlation-Id" = 'a7' OR $subject = 's.b' OR $priority > 4` }),
  );
  await rig.publishAll({ 'Correlation-Id': ['a7', 'b'] }, { 'Correlation-Id': ['b', 'a7'] }, priority(5), {});
  await rig.publish({}, { subject: 's.b' });
  expect(await rig.pullSeqs()).toEqual([3, 1, 5]);
});

test('an interest stream keeps a message only for the queues that select it', async () => {
  const rig = await startQueue(godwit({ selector: 'n = 1' }), { retention: 'interest' });
  await rig.addQueue('OTHER', godwit({ selector: 'n = 2' }));
  await rig.publishAll({ n: 1 }, { n: 2 }, { n: 3 });
  await rig.drain();
  expect(await rig.stored()).toMatchObject({ messages: 1, first_seq: 2 });
});

test('a change of filter keeps the waiting messages that still match, and frees groups', async () => {
  const rig = await startQueue({ filter_subjects: ['s.a', 's.b'] });
  await rig.publish(group('g'), { subject: 's.b' });
  await rig.publishAll(group('g'), priority(0), priority(9));
  await rig.answer(await rig.next());
  await rig.publish(priority(5), { subject: 's.c' });
  await rig.addQueue('Q', { filter_subjects: ['s.a', 's.c'] });
  await rig.crash();
  expect(await rig.drain()).toEqual([5, 2, 3]);
});

test.each([
  [{ deliver_policy: 'by_start_sequence', opt_start_seq: 2 }, [3, 2]],
  [{ deliver_policy: 'last_per_subject', filter_subject: 's.>' }, [3]],
  [{ deliver_policy: 'new' }, []],
])('a queue with %o is not blocked by what it leaves out', async (config, seqs) => {
  const rig = await startQueue();
  await rig.publishAll(group('g'), group('g'), priority(9));
  await rig.addQueue('LATE', config);
  expect(await rig.drain('LATE')).toEqual(seqs);
  await rig.publish(group('g'));
  expect(await rig.drain('LATE')).toEqual([4]);
});

describe('on a work-queue stream', () => {
  test('two queues may overlap only if at least one has a selector', async () => {
    const rig = await startQueue({}, workQueue);
    expect((await rig.putQueue('PICKY', godwit({ selector: 'n = 1' }))).error).toBeUndefined();
    expect((await rig.putQueue('PLAIN')).error.code).toBe(400);
  });

  async function startWithClaim(owner) {
    const rig = await startQueue({}, workQueue);
    await rig.addQueue('PICKY', godwit({ selector: 'n = 1' }));
    await rig.publish({ n: 1 });
    await rig.answer(await rig.next(owner), '-NAK');
    await rig.crash();
    return rig;
  }

  describe.each([
    ['Q', 'PICKY'],
    ['PICKY', 'Q'],
  ])('a message that %s delivers first', (owner, other) => {
    test('belongs to it until it is settled', async () => {
      const rig = await startWithClaim(owner);
      await rig.addQueue('LATE', godwit({ selector: 'n > 0' }));
      expect([await rig.drain(other), await rig.drain('LATE'), await rig.drain(owner)]).toEqual([
        [],
        [],
        [1],
      ]);
      expect((await rig.stored()).messages).toBe(0);
    });

    test('passes on when that queue is deleted', async () => {
      const rig = await startWithClaim(owner);
      const received = await rig.wait(1, other);
      await rig.api(`CONSUMER.DELETE.S.${owner}`);
      expect(received).toMatchObject([{ seq: 1, deliveries: 1 }]);
    });
  });
});
