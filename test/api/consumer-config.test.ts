import { describe, expect, it } from 'vitest';
import { SECOND, SimulatedServer } from '../support/simulated-server.ts';

async function start(stream = {}, options = {}) {
  const server = await SimulatedServer.start(options);
  await server.addStream({ name: 'S', subjects: ['s.>'], ...stream });
  return server;
}

function create(client, config, envelope = {}) {
  const { durable_name = 'C' } = config;
  const body = { stream_name: 'S', config: { durable_name, ack_policy: 'explicit', ...config }, ...envelope };
  return client.api(`CONSUMER.CREATE.S.${durable_name}`, body);
}

async function codeOf(reply) {
  return (await reply).error?.err_code;
}

describe('consumer configs', () => {
  it.each([
    [10102, { durable_name: 'x'.repeat(256) }],
    [10107, { description: 'x'.repeat(4097) }],
    [10135, { metadata: { key: 'x'.repeat(128 * 1024) } }],
    [10074, { num_replicas: 2 }],
    [10184, { backoff: [1, -1] }],
    [10095, { sample_freq: 'often' }],
    [10086, { rate_limit_bps: 8 }],
    [10115, { max_expires: 1 }],
    [10079, { deliver_subject: 'd.*' }],
    [10112, { deliver_subject: 'd..e' }],
    [10081, { deliver_subject: 's.loop' }],
    [10080, { deliver_subject: 'd', max_waiting: 1 }],
    [10082, { deliver_subject: 'd', ack_policy: 'none', max_ack_pending: 1 }],
    [10083, { deliver_subject: 'd', idle_heartbeat: 1 }],
    [10108, { deliver_subject: 'd', flow_control: true }],
    [10091, { deliver_subject: 'd', direct: true }],
    [10094, { deliver_policy: 'by_start_time' }],
    [10025, { deliver_policy: 'by_start_time', opt_start_time: 'yesterday' }],
    [10159, { priority_policy: 'overflow' }],
    [10196, { priority_groups: ['a'] }],
    [10162, { priority_policy: 'overflow', priority_groups: ['a b'] }],
    [10218, { ack_policy: 'flow_control' }],
  ])('refuses with %i (%#)', async (code, config) => {
    expect(await codeOf(create(await start(), config))).toBe(code);
  });

  it('is created through each form of subject', async () => {
    const server = await start();
    const nameBy = async (subject, config) =>
      (await server.api(`CONSUMER.${subject}`, { stream_name: 'S', config })).name;
    expect(await nameBy('CREATE.S', {})).toMatch(/^\w{8}$/);
    expect(await nameBy('CREATE.S', { name: 'A' })).toBe('A');
    expect(await nameBy('CREATE.S.B', {})).toBe('B');
    expect(await nameBy('CREATE.S.C.s.*.>', { filter_subject: 's.*.>' })).toBe('C');
    expect(await nameBy('DURABLE.CREATE.S.D', { durable_name: 'D' })).toBe('D');
    expect(await codeOf(server.api('CONSUMER.DURABLE.CREATE.S.E', { stream_name: 'S', config: {} }))).toBe(
      10018,
    );
  });

  it("inherits the stream's consumer_limits, is held to them, and holds them back", async () => {
    const limits = { max_ack_pending: 5, inactive_threshold: 60 * SECOND };
    const server = await start({ consumer_limits: limits });
    expect(await codeOf(create(server, {}, { pedantic: true }))).toBe(10157);
    expect((await create(server, {})).config).toMatchObject(limits);
    expect(await codeOf(create(server, { max_ack_pending: 6 }))).toBe(10121);
    expect(await codeOf(create(server, { inactive_threshold: 61 * SECOND }))).toBe(10153);
    const lowered = { name: 'S', subjects: ['s.>'], consumer_limits: { max_ack_pending: 4 } };
    expect(await codeOf(server.api('STREAM.UPDATE.S', lowered))).toBe(10069);
  });

  it('moves a push consumer to a new subject only once nobody listens on the old one', async () => {
    const server = await start();
    const worker = server.connect();
    await create(server, { deliver_subject: 'old' });
    worker.subscribe('old');
    expect(await codeOf(create(server, { deliver_subject: 'new' }))).toBe(10013);
    worker.close();
    expect((await create(server, { deliver_subject: 'new' })).config.deliver_subject).toBe('new');
  });
});

describe('godwit. keys', () => {
  const selector = { 'godwit.selector': "kind = 'image'" };

  it('reports _godwit.version on a queue that has one, and takes the reply back', async () => {
    const server = await start();
    expect(
      (await create(server, { durable_name: 'plain' })).config.metadata['_godwit.version'],
    ).toBeUndefined();
    const { config } = await create(server, { metadata: selector });
    expect(config.metadata['_godwit.version']).toMatch(/^\d+\.\d+\.\d+/);
    expect((await create(server, config, { action: 'create' })).config).toEqual(config);
  });

  it.each([
    ['godwit.selektor', { metadata: { 'godwit.selektor': 'a = 1' } }],
    ['ack_policy explicit', { metadata: selector, ack_policy: 'all' }],
    ['backoff', { metadata: { 'godwit.retry': '1s' }, backoff: [SECOND] }],
    ['godwit.dead_letter', { metadata: { 'godwit.dead_letter': 'dead.*' } }],
    ['own stream', { metadata: { 'godwit.dead_letter': 's.dead' } }],
  ])('refuses with a cause that mentions %s', async (cause, config) => {
    expect((await create(await start(), config)).error.description).toContain(cause);
  });

  it.each([
    ['godwit.selector', 'a = 1', 'a = 2'],
    ['godwit.group_by', 'subject', 'token:2'],
  ])('refuses an update that changes or drops %s', async (key, value, other) => {
    const server = await start();
    await create(server, { metadata: { [key]: value } });
    expect((await create(server, { metadata: { [key]: other } })).error.description).toContain(key);
    expect((await create(server, {})).error.description).toContain(key);
    expect(await codeOf(create(server, { metadata: { [key]: value }, max_deliver: 3 }))).toBeUndefined();
  });

  it("refuses a stream update that would capture a queue's dead letters", async () => {
    const server = await start();
    await create(server, { metadata: { 'godwit.dead_letter': 'dead.s' } });
    const { error } = await server.api('STREAM.UPDATE.S', { name: 'S', subjects: ['s.>', 'dead.*'] });
    expect(error.description).toContain('godwit.dead_letter');
  });

  it('lets only someone who may publish there set a dead-letter subject', async () => {
    const server = await start();
    const limited = server.connect({ mayPublish: (subject) => subject !== 'dead' });
    const config = { metadata: { 'godwit.dead_letter': 'dead' } };
    expect((await create(limited, config)).error.code).toBe(403);
    expect(await codeOf(create(server, config))).toBeUndefined();
  });

  it('lets queues on a work queue overlap if one of each pair has a selector', async () => {
    const server = await start({ retention: 'workqueue' });
    expect(await codeOf(create(server, { durable_name: 'A', metadata: selector }))).toBeUndefined();
    expect(await codeOf(create(server, { durable_name: 'B' }))).toBeUndefined();
    expect(await codeOf(create(server, { durable_name: 'C', metadata: selector }))).toBeUndefined();
    expect(await codeOf(create(server, { durable_name: 'D', filter_subject: 's.a' }))).toBe(10100);
  });
});
