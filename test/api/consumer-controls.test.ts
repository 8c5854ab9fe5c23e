import { describe, expect, it } from 'vitest';
import { SECOND, sequencesOf } from '../support/simulated-server.ts';
import { start } from './small-stream.ts';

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
    const paused = await server.api('CONSUMER.PAUSE.S.C', { pause_until: '2999-01-01T00:00:00Z' });
    expect(paused.pause_remaining).toBeLessThan(2 ** 63);
    expect((await server.api('CONSUMER.PAUSE.S.C')).paused).toBe(false);
    expect(await server.pull('S', 'C')).toHaveLength(1);
  });
});

describe('resetting', () => {
  it('goes back no further than where the consumer began', async () => {
    const server = await start();
    await server.addConsumer('S', { durable_name: 'L', deliver_policy: 'last' });
    await server.pull('S', 'L');
    expect(await server.api('CONSUMER.RESET.S.L')).toMatchObject({ reset_seq: 4, num_pending: 1 });
  });

  it('starts again after the ack floor, or at a sequence, also after a crash', async () => {
    const server = await start();
    await server.ack((await server.pull('S', 'C', 3))[0]);
    expect(await server.api('CONSUMER.RESET.S.C')).toMatchObject({
      reset_seq: 2,
      num_ack_pending: 0,
      num_pending: 3,
    });
    await server.api('CONSUMER.RESET.S.C', { seq: 1 });
    await server.crash();
    expect(sequencesOf(await server.pull('S', 'C', 9))).toEqual([1, 2, 3, 4]);
  });

  it.each([
    { deliver_policy: 'new' },
    { deliver_policy: 'by_start_sequence', opt_start_seq: 3 },
    { deliver_policy: 'by_start_time', opt_start_time: '2030-01-01T00:00:02Z' },
  ])('does not go back before %j', async (config) => {
    const server = await start();
    await server.addConsumer('S', { durable_name: 'D', ...config });
    expect((await server.api('CONSUMER.RESET.S.D', { seq: 2 })).error.err_code).toBe(10204);
  });
});

describe('unpinning', () => {
  it('lets another puller have the group', async () => {
    const server = await start();
    await server.addConsumer('S', {
      durable_name: 'P',
      priority_policy: 'pinned_client',
      priority_groups: ['g'],
    });
    const pull = () =>
      server.request('$JS.API.CONSUMER.MSG.NEXT.S.P', { batch: 1, group: 'g', expires: SECOND });
    const first = await pull();
    expect(await pull()).toBeUndefined();
    expect((await server.api('CONSUMER.UNPIN.S.P', { group: 'other' })).error.err_code).toBe(10160);
    await server.api('CONSUMER.UNPIN.S.P', { group: 'g' });
    const second = await pull();
    expect(second.seq).toBe(2);
    expect(second.headers['Nats-Pin-Id']).not.toBe(first.headers['Nats-Pin-Id']);
  });
});

describe('a consumer without acks', () => {
  it('goes on after a crash though it is ephemeral, unless it asked for memory', async () => {
    const server = await start();
    await server.addConsumer('S', { name: 'kept', ack_policy: 'none' });
    await server.addConsumer('S', { name: 'lost', ack_policy: 'none', mem_storage: true });
    await server.pull('S', 'kept', 2);
    await server.crash();
    expect((await server.api('CONSUMER.NAMES.S')).consumers).toEqual(['C', 'kept']);
    expect(await server.pull('S', 'kept')).toMatchObject([{ seq: 3, consumer_seq: 3 }]);
  });

  it('has no responder for an ack', async () => {
    const server = await start();
    await server.addConsumer('S', { durable_name: 'N', ack_policy: 'none' });
    expect((await server.ack((await server.pull('S', 'N'))[0])).status).toBe(503);
  });
});
