import { describe, expect, it } from 'vitest';
import { start } from './small-stream.ts';

describe('a purge up to a sequence that is yet to come', () => {
  it('makes it the next one, for consumers too, and across a crash', async () => {
    const server = await start();
    expect(await server.api('STREAM.PURGE.S', { seq: 2 ** 40 })).toMatchObject({ purged: 4 });
    const state = { messages: 0, first_seq: 2 ** 40, last_seq: 2 ** 40 - 1 };
    expect(await server.api('STREAM.INFO.S')).toMatchObject({ state });
    await server.crash();
    expect(await server.api('STREAM.INFO.S')).toMatchObject({ state });
    expect(await server.publish('s.a', 'next')).toMatchObject({ seq: 2 ** 40 });
    expect(await server.api('CONSUMER.INFO.S.C')).toMatchObject({ num_pending: 1 });
    expect((await server.pull('S', 'C')).map(({ data }) => data)).toEqual(['next']);
  });

  it('moves no sequence when it has a filter', async () => {
    const server = await start();
    expect(await server.api('STREAM.PURGE.S', { seq: 99, filter: 's.a' })).toMatchObject({ purged: 2 });
    expect(await server.publish('s.a', 'next')).toMatchObject({ seq: 5 });
  });

  it('is refused past the highest sequence', async () => {
    const server = await start();
    const { error } = await server.api('STREAM.PURGE.S', { seq: 2 ** 52 + 1 });
    expect(error.description).toContain('seq can be at most');
    expect(await server.api('STREAM.INFO.S')).toMatchObject({ state: { messages: 4 } });
  });
});
