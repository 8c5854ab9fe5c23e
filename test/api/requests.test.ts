import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { SECOND, SimulatedServer } from '../support/simulated-server.ts';

async function start(options = {}) {
  const server = await SimulatedServer.start(options);
  await server.addStream({ name: 'S', subjects: ['s.>'], allow_direct: true });
  await server.addConsumer('S', { durable_name: 'C' });
  for (const subject of ['s.a', 's.b', 's.a', 's.c']) {
    await server.publish(subject, 'x');
    await server.advance(1000);
  }
  return server;
}

describe('any request', () => {
  it.each(['NONSENSE', 'STREAM.TEMPLATE.NAMES', 'STREAM.INFO', 'STREAM.INFO.S.more', 'GODWIT.PEEK.S'])(
    'gets an error for %s',
    async (subject) => {
      expect((await (await start()).api(subject)).error.description).toContain(subject);
    },
  );

  it.each(['STREAM.LEADER.STEPDOWN.S', 'STREAM.PEER.REMOVE.S', 'CONSUMER.LEADER.STEPDOWN.S.C'])(
    'needs a cluster for %s',
    async (subject) => {
      expect((await (await start()).api(subject)).error.err_code).toBe(10010);
    },
  );

  it('is refused when it needs a higher API level', async () => {
    const server = await start();
    const ask = (subject, level) =>
      server.request(`$JS.API.${subject}`, '', { 'Nats-Required-Api-Level': level });
    expect(JSON.parse((await ask('INFO', '4')).data).error).toBeUndefined();
    expect(JSON.parse((await ask('INFO', '5')).data).error.err_code).toBe(10185);
    expect((await ask('DIRECT.GET.S.s.a', '5')).status).toBe(412);
  });

  it('is answered only once what it changed is on disk', async () => {
    const server = await start();
    const replies = server.subscribe('replies');
    server.send('$JS.API.STREAM.CREATE.T', { name: 'T' }, { reply: 'replies' });
    server.send('$JS.API.STREAM.NAMES', '', { reply: 'replies' });
    expect(replies).toEqual([]);
    await server.settle();
    expect(replies.map(({ data }) => JSON.parse(data))).toMatchObject([{ did_create: true }, { total: 2 }]);
  });

  it('gets an error when its handler fails, and the server goes on', async () => {
    const server = await start();
    vi.spyOn(server.space, 'hasInterest').mockImplementationOnce(() => {
      throw new TypeError('broken');
    });
    await server.addConsumer('S', { durable_name: 'P', deliver_subject: 'd' }).catch(() => {});
    expect((await server.streamState('S')).messages).toBe(4);
  });

  it('gets an answer and no internal error, whatever its body', async () => {
    const server = await start();
    const subject = fc.constantFrom(
      ...['CREATE.T', 'INFO.S', 'NAMES', 'LIST', 'MSG.GET.S', 'MSG.DELETE.S', 'PURGE.S'].map(
        (end) => `STREAM.${end}`,
      ),
      ...['CREATE.S.D', 'INFO.S.C', 'LIST.S', 'PAUSE.S.C'].map((end) => `CONSUMER.${end}`),
      ...['BROWSE.S.C', 'TAKE.S.C', 'CANCEL.S', 'REDRIVE.S', 'REDRIVE.S.C', 'DISCARD.S.C'].map(
        (end) => `GODWIT.${end}`,
      ),
      'DIRECT.GET.S',
    );
    const key = fc.constantFrom(
      'seq',
      'seqs',
      'keep',
      'filter',
      'offset',
      'limit',
      'after',
      'batch',
      'selector',
      'config',
      'next_by_subj',
      'last_by_subj',
      'multi_last',
      'subjects_filter',
    );
    const value = fc.oneof(
      fc.jsonValue({ maxDepth: 1 }),
      fc.integer({ min: -2, max: 6 }),
      fc.constantFrom(2 ** 63, '>', 's..'),
    );
    const body = fc.oneof(fc.string(), fc.json(), fc.dictionary(key, value, { maxKeys: 2 }));
    const property = fc.asyncProperty(subject, body, async (end, request) => {
      expect(await server.request(`$JS.API.${end}`, request)).toBeDefined();
      expect(server.logs.filter(({ level }) => level === 'error')).toEqual([]);
    });
    await fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  it('is served under the domain too', async () => {
    const server = await start({ domain: 'hub' });
    const ask = async (subject, body) => server.request(`$JS.hub.API.${subject}`, body);
    expect(JSON.parse((await ask('INFO')).data)).toMatchObject({ domain: 'hub', streams: 1 });
    expect(JSON.parse((await ask('GODWIT.STATS.S.C')).data).ready).toBe(4);
    expect((await ask('DIRECT.GET.S.s.b')).headers['Nats-Sequence']).toBe('2');
    expect((await ask('CONSUMER.MSG.NEXT.S.C')).seq).toBe(1);
  });

  it('is announced, as is what it did', async () => {
    const server = await start();
    const actions = server.subscribe('$JS.EVENT.ADVISORY.*.*.>');
    const audits = server.subscribe('$JS.EVENT.ADVISORY.API');
    await server.addStream({ name: 'T' });
    await server.api('STREAM.UPDATE.T', { name: 'T', max_msgs: 1 });
    await server.addConsumer('T', { durable_name: 'C' });
    await server.api('CONSUMER.DELETE.T.C');
    await server.api('STREAM.DELETE.T');
    expect(actions.map(({ subject, data }) => `${subject.slice(19)} ${JSON.parse(data).action}`)).toEqual([
      'STREAM.CREATED.T create',
      'STREAM.UPDATED.T modify',
      'CONSUMER.CREATED.T.C create',
      'CONSUMER.DELETED.T.C delete',
      'STREAM.DELETED.T delete',
    ]);
    expect(audits).toHaveLength(5);
    expect(JSON.parse(audits[0].data)).toMatchObject({
      subject: '$JS.API.STREAM.CREATE.T',
      request: '{"name":"T"}',
    });
  });
});

describe('reading', () => {
  it('lists subjects and deleted sequences on request', async () => {
    const server = await start();
    await server.api('STREAM.MSG.DELETE.S', { seq: 2 });
    const info = await server.api('STREAM.INFO.S', { subjects_filter: 's.*', deleted_details: true });
    expect(info.state).toMatchObject({
      num_subjects: 2,
      subjects: { 's.a': 2, 's.c': 1 },
      num_deleted: 1,
      deleted: [2],
    });
    const page = await server.api('STREAM.INFO.S', { subjects_filter: 's.*', offset: 1 });
    expect([page.total, page.state.subjects]).toEqual([2, { 's.c': 1 }]);
  });

  it('pages streams by name, and finds them by subject', async () => {
    const server = await SimulatedServer.start();
    const names = Array.from({ length: 260 }, (_, index) => `S${1000 + index}`);
    for (const name of names.toReversed()) await server.addStream({ name, storage: 'memory' });
    const namesFrom = async (offset) =>
      (await server.api('STREAM.LIST', { offset })).streams.map(({ config }) => config.name);
    expect([await namesFrom(0), await namesFrom(256)]).toEqual([names.slice(0, 256), names.slice(256)]);
    expect(await server.api('STREAM.NAMES', { subject: 'S1007' })).toMatchObject({
      total: 1,
      streams: ['S1007'],
    });
  });

  it('gets a message by time', async () => {
    const server = await start();
    const { time } = (await server.api('STREAM.MSG.GET.S', { seq: 2 })).message;
    expect((await server.api('STREAM.MSG.GET.S', { start_time: time })).message.seq).toBe(2);
    expect(
      (await server.api('STREAM.MSG.GET.S', { start_time: time, next_by_subj: 's.a' })).message.seq,
    ).toBe(3);
  });

  it.each([
    [{ seq: 2, batch: 2 }, ['2 pending 2', '3 pending 1', '204 pending 1']],
    [{ next_by_subj: 's.a', batch: 9 }, ['1 pending 1', '3 pending 0', '204 pending 0']],
    [{ seq: 1, batch: 9, max_bytes: 1 }, ['1 pending 3', '204 pending 3']],
    [{ multi_last: ['s.a', 's.*'] }, ['2 pending 2', '3 pending 1', '4 pending 0', '204 pending 0']],
    [{ multi_last: ['s.>'], up_to_seq: 2 }, ['1 pending 1', '2 pending 0', '204 pending 0']],
    [{ multi_last: ['s.>'], seq: 3, batch: 1 }, ['3 pending 1', '204 pending 1']],
    [{ multi_last: ['none'] }, ['404 pending undefined']],
  ])('answers the direct get %j', async (request, expected) => {
    const server = await start();
    const replies = server.subscribe('replies');
    server.send('$JS.API.DIRECT.GET.S', request, { reply: 'replies' });
    await server.settle();
    const summaryOf = ({ status, headers }) =>
      `${status ?? headers['Nats-Sequence']} pending ${headers['Nats-Num-Pending']}`;
    expect(replies.map(summaryOf)).toEqual(expected);
  });
});

describe('pausing', () => {
  it('holds deliveries until the time, across an update and a crash', async () => {
    const server = await start();
    const advisories = server.subscribe('$JS.EVENT.ADVISORY.CONSUMER.PAUSE.S.C');
    const pause_until = new Date(server.clock.wallMs() + 60_000).toISOString();
    expect(await server.api('CONSUMER.PAUSE.S.C', { pause_until })).toMatchObject({ paused: true });
    expect(advisories).toHaveLength(1);
    await server.addConsumer('S', { durable_name: 'C', max_deliver: 3 });
    await server.crash();
    expect((await server.consumerInfo('S', 'C')).pause_remaining).toBeGreaterThan(59 * SECOND);
    expect(await server.pull('S', 'C')).toEqual([]);
    await server.advance(60_001);
    expect(await server.pull('S', 'C')).toHaveLength(1);
  });

  it('ends with an empty request', async () => {
    const server = await start();
    await server.api('CONSUMER.PAUSE.S.C', { pause_until: '2999-01-01T00:00:00Z' });
    expect((await server.api('CONSUMER.PAUSE.S.C')).paused).toBe(false);
    expect(await server.pull('S', 'C')).toHaveLength(1);
  });
});

describe('limits', () => {
  it.each([
    [{ maxStreams: 1 }, {}, 10027],
    [{ maxStorageBytes: 150 }, { max_bytes: 51 }, 10047],
    [{ serverMaxStorageBytes: 150 }, { max_bytes: 51 }, 10047],
    [{ maxMemoryBytes: 0 }, { storage: 'memory' }, 10028],
    [{ maxBytesRequired: true }, {}, 10113],
    [{ storageMaxStreamBytes: 100 }, { max_bytes: 101 }, 10122],
    [{ maxDuplicateWindowNs: SECOND }, { duplicate_window: 2 * SECOND }, 10052],
  ])('under %j refuses a second stream %j', async (limits, config, code) => {
    const server = await SimulatedServer.start({ limits });
    await server.addStream({ name: 'S', max_bytes: 100 });
    expect((await server.api('STREAM.CREATE.T', { name: 'T', ...config })).error.err_code).toBe(code);
    expect((await server.api('STREAM.UPDATE.S', { name: 'S', max_bytes: 99 })).error).toBeUndefined();
  });

  it('reports limits and use, and holds consumers to them', async () => {
    const server = await start({ limits: { maxConsumers: 1, maxAckPending: 10, maxRequestBatch: 5 } });
    expect((await server.consumerInfo('S', 'C')).config).toMatchObject({ max_ack_pending: 10, max_batch: 5 });
    await expect(server.addConsumer('S', { durable_name: 'D' })).rejects.toThrow('maximum consumers');
    expect(await server.api('INFO')).toMatchObject({
      storage: (await server.streamState('S')).bytes,
      streams: 1,
      consumers: 1,
      limits: { max_consumers: 1, max_ack_pending: 10, max_streams: -1 },
      api: { level: 4, errors: 1 },
    });
  });
});
