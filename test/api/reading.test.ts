import { describe, expect, it } from 'vitest';
import { SimulatedServer } from '../support/simulated-server.ts';
import { start } from './small-stream.ts';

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

  it('tells a gap from the ends of the stream when a delete finds nothing', async () => {
    const server = await start();
    const codes = [];
    for (const seq of [2, 2, 1, 1, 9])
      codes.push((await server.api('STREAM.MSG.DELETE.S', { seq })).error?.err_code);
    expect(codes).toEqual([undefined, 10043, undefined, 10057, 10057]);
  });

  it('says when a consumer last delivered and was last acked', async () => {
    const server = await start();
    const [delivery] = await server.pull('S', 'C');
    await server.advance(3000);
    await server.ack(delivery);
    const { delivered, ack_floor } = await server.consumerInfo('S', 'C');
    expect(Date.parse(ack_floor.last_active) - Date.parse(delivered.last_active)).toBe(3000);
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
