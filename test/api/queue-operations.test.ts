import { describe, expect, it } from 'vitest';
import { SimulatedServer, sequencesOf } from '../support/simulated-server.ts';

async function start({ metadata, stream, options } = {}) {
  const server = await SimulatedServer.start(options);
  await server.addStream({ name: 'S', subjects: ['s.>'], ...stream });
  await server.addConsumer('S', { durable_name: 'Q', metadata });
  return server;
}

describe('queue operations', () => {
  it.each([
    ['BROWSE.S.Q', { state: 'asleep' }, 'state'],
    ['BROWSE.S.Q', { limit: -1 }, 'limit'],
    ['BROWSE.S.Q', { selector: 'a = ' }, 'selector'],
    ['BROWSE.S.Q', { mark_ttl: 1 }, 'mark'],
    ['TAKE.S.Q', {}, 'seq or selector'],
    ['TAKE.S.Q', { seq: 1, selector: 'a = 1' }, 'seq or selector'],
    ['CANCEL.S', {}, 'seq or msg_id'],
    ['REDRIVE.S.Q', { state: 'ready' }, 'state'],
    ['DISCARD.S.Q', { sequences: [1] }, 'sequences'],
  ])('refuses %s %j', async (subject, request, cause) => {
    const { error } = await (await start()).api(`GODWIT.${subject}`, request);
    expect(error).toMatchObject({ code: 400, description: expect.stringContaining(cause) });
  });

  it('refuses a missing stream, a missing queue and a consumer that is no queue', async () => {
    const server = await start();
    await server.addConsumer('S', { durable_name: 'reader', ack_policy: 'none' });
    const errorOf = async (end) => (await server.api(`GODWIT.STATS.${end}`)).error;
    expect([(await errorOf('T.Q')).err_code, (await errorOf('S.R')).err_code]).toEqual([10059, 10014]);
    expect((await errorOf('S.reader')).description).toContain('not a queue');
  });

  it('reports counts and messages in nanoseconds and base64', async () => {
    const server = await start();
    await server.publish('s.a', 'now');
    await server.publish('s.b', 'later', {
      'Godwit-Delay': '1m',
      'Godwit-Group': 'g',
      'Godwit-Priority': '7',
    });
    await server.advance(2000);
    const stats = await server.api('GODWIT.STATS.S.Q');
    expect(stats).toMatchObject({ delayed: 1, blocked: 0, ready: 1, in_flight: 0, retrying: 0, dead: 0 });
    expect(stats.oldest_ready_age / 1e9).toBeCloseTo(2);
    const { messages, next } = await server.api('GODWIT.BROWSE.S.Q');
    expect(next).toBeUndefined();
    expect(messages).toMatchObject([
      { seq: 1, subject: 's.a', data: btoa('now'), state: 'ready', deliveries: 0, priority: 4 },
      { seq: 2, state: 'delayed', group: 'g', priority: 7 },
    ]);
    expect(atob(messages[1].hdrs)).toContain('Godwit-Group: g');
    expect(Date.parse(messages[1].due) - Date.parse(messages[1].time)).toBe(60_000);
  });

  it('pages within max_payload, also past a message that cannot fit, and marks only what it returns', async () => {
    const server = await start({ options: { engine: { maxPayloadBytes: 2048 } } });
    for (const size of [500, 500, 500, 2000, 500, 500]) await server.publish('s.a', 'x'.repeat(size));
    const seen = [];
    let after = 0;
    do {
      const { data } = await server.request('$JS.API.GODWIT.BROWSE.S.Q', { after, mark: 'mine' });
      expect(Buffer.byteLength(data)).toBeLessThanOrEqual(2048);
      seen.push(...JSON.parse(data).messages);
      after = JSON.parse(data).next;
    } while (after);
    expect(sequencesOf(seen)).toEqual([1, 2, 3, 4, 5, 6]);
    expect(sequencesOf(seen.filter(({ truncated }) => truncated))).toEqual([4]);
    expect((await server.api('GODWIT.BROWSE.S.Q', { mark: 'mine' })).messages).toEqual([]);
  });

  it('takes one message, which its ack subject settles', async () => {
    const server = await start();
    for (const kind of ['video', 'image']) await server.publish('s.a', kind, { kind });
    const { message, ack } = await server.api('GODWIT.TAKE.S.Q', { selector: "kind = 'image'" });
    expect(message).toMatchObject({ seq: 2, state: 'in_flight', deliveries: 1 });
    expect((await server.api('GODWIT.TAKE.S.Q', { seq: 2 })).error.code).toBe(404);
    await server.ack({ reply: ack });
    expect(await server.api('GODWIT.STATS.S.Q')).toMatchObject({ ready: 1, in_flight: 0 });
  });

  it('cancels only what was never handed out, and obeys deny_delete', async () => {
    const server = await start();
    await server.publish('s.a');
    await server.publish('s.a', '', { 'Nats-Msg-Id': 'k', 'Godwit-Delay': '1h' });
    await server.pull('S', 'Q');
    const cancel = (request) => server.api('GODWIT.CANCEL.S', request);
    expect(await cancel({ seq: 1 })).toMatchObject({ cancelled: false, reason: 'delivered' });
    expect(await cancel({ msg_id: 'k' })).toMatchObject({ cancelled: true });
    expect(await cancel({ seq: 2 })).toMatchObject({ cancelled: false, reason: 'not_found' });
    await server.api('STREAM.UPDATE.S', { name: 'S', subjects: ['s.>'], deny_delete: true });
    expect((await cancel({ seq: 1 })).error.err_code).toBe(10057);
  });

  it('redrives and discards the dead that are named, and none for an empty list', async () => {
    const server = await start({ metadata: { 'godwit.dead_letter': 'keep' } });
    for (let round = 0; round < 3; round++) await server.publish('s.a');
    for (const delivery of await server.pull('S', 'Q', 3)) await server.ack(delivery, '+TERM bad');
    expect((await server.api('GODWIT.DISCARD.S.Q', { seqs: [] })).count).toBe(0);
    expect((await server.api('GODWIT.REDRIVE.S.Q', { seqs: [2] })).count).toBe(1);
    expect((await server.api('GODWIT.DISCARD.S.Q', { limit: 1 })).count).toBe(1);
    expect((await server.api('GODWIT.BROWSE.S.Q', { state: 'dead' })).messages).toMatchObject([
      { seq: 3, reason: expect.any(String) },
    ]);
  });

  it('releases a large backlog in one request, but pages it for a selector', async () => {
    const server = await start({ stream: { storage: 'memory' } });
    for (let count = 0; count < 21_000; count++)
      server.send('s.a', '', { headers: { 'Godwit-Delay': '1h' } });
    const release = (request) => server.api('GODWIT.REDRIVE.S.Q', { state: 'delayed', ...request });
    expect(await release({ selector: '$priority = 4' })).toMatchObject({ count: 10_000, next: 10_000 });
    const rest = await release({});
    expect([rest.count, rest.next]).toEqual([11_000, undefined]);
  });

  it('takes a message only if the reply fits in max_payload, and otherwise leaves it ready', async () => {
    const server = await start({ options: { engine: { maxPayloadBytes: 2048 } } });
    let refusedCount = 0;
    for (let size = 1100; size < 1600; size += 10) {
      const { seq } = await server.publish('s.a', 'x'.repeat(size));
      const { data } = await server.request('$JS.API.GODWIT.TAKE.S.Q', { seq });
      expect(Buffer.byteLength(data)).toBeLessThanOrEqual(2048);
      if (JSON.parse(data).error) refusedCount++;
    }
    expect(refusedCount).toBeGreaterThan(0);
    expect(refusedCount).toBeLessThan(50);
    expect(await server.api('GODWIT.STATS.S.Q')).toMatchObject({
      ready: refusedCount,
      in_flight: 50 - refusedCount,
    });
  });

  it('moves dead letters back only for a caller who may publish there', async () => {
    const server = await start({ metadata: { 'godwit.dead_letter': 'dead' } });
    await server.addStream({ name: 'dead' });
    await server.publish('s.a');
    await server.ack((await server.pull('S', 'Q'))[0], '+TERM');
    const limited = server.connect({ mayPublish: (subject) => subject !== 's.a' });
    expect((await limited.api('GODWIT.REDRIVE.dead')).error.description).toContain('permission');
    expect((await server.api('GODWIT.REDRIVE.dead')).count).toBe(1);
    expect(await server.pull('S', 'Q')).toMatchObject([{ seq: 2, subject: 's.a' }]);
  });
});
