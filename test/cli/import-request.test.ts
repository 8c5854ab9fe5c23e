import { expect, test } from 'vitest';
import { collect } from '../client/queues.ts';
import { startTestServer } from '../support/servers.ts';

const PERMISSIONS =
  'authorization { users: [{ user: u, password: p, permissions: { publish: { deny: secret } } }] }';
const message = (seq: number, fields = {}) => ({
  seq,
  subject: 'S',
  time: '2020-01-01T00:00:00Z',
  data: 'eA==',
  ...fields,
});

async function start() {
  const connection = await (await startTestServer({ configText: PERMISSIONS })).connect({
    user: 'u',
    pass: 'p',
  });
  const ask = async (subject: string, body: object) =>
    (await connection.request(`$JS.API.${subject}`, JSON.stringify(body), { timeout: 30_000 })).json();
  await ask('STREAM.CREATE.S', { name: 'S', republish: { src: '>', dest: 'copy.>' } });
  return { connection, ask, send: (body: object) => ask('GODWIT.IMPORT.S', { source: 'a', ...body }) };
}

test('a bad import request is refused, and the import can go on', async () => {
  const { ask, send } = await start();
  expect(await send({ after: 0, messages: [message(5)] })).toMatchObject({ last_seq: 5 });
  const refusals = [
    [{ source: 'b' }, 'another one'],
    [{ after: 4, messages: [message(6)] }, 'out of step'],
    [{ after: 5, offset: 3, messages: [message(6)] }, 'out of step'],
    [{ after: 5, messages: [message(5)] }, 'must rise'],
    [{ after: 5, messages: [message(2 ** 53 - 1)] }, 'at most'],
    [{ after: 5, messages: [message(6, { subject: 'a.*' })] }, 'no valid'],
    [{ after: 5, messages: [message(6, { subject: 'a b\r\n' })] }, 'no valid'],
    [{ after: 5, messages: [message(6, { hdr_size: 2 })] }, 'no valid'],
    [{ after: 5, messages: [message(6, { data: '!' })] }, 'base64'],
    [{ after: 5, messages: [message(6, { subject: 'secret' })] }, 'permission denied'],
    [{ after: 5, messages: [message(6), message(6)] }, 'must rise'],
  ];
  for (const [body, cause] of refusals)
    expect((await send(body)).error?.description, JSON.stringify(body)).toMatch(cause);
  expect(await send({})).toMatchObject({ last_seq: 6, resumed: true });
  expect(await send({ after: 6, messages: [message(2 ** 40)] })).toMatchObject({ last_seq: 2 ** 40 });
  expect((await ask('STREAM.MSG.GET.S', { seq: 7, next_by_subj: '>' })).message).toEqual(message(2 ** 40));
});

test('times never go back, nor into the future', async () => {
  const { ask, send } = await start();
  const messages = [
    message(1),
    message(2, { time: '2019-01-01T00:00:00Z' }),
    message(3, { time: '2200-01-01T00:00:00Z' }),
  ];
  expect(await send({ after: 0, messages })).toMatchObject({ retimed: 2 });
  expect((await ask('STREAM.MSG.GET.S', { seq: 2 })).message.time).toBe('2020-01-01T00:00:00Z');
  expect(Date.parse((await ask('STREAM.MSG.GET.S', { seq: 3 })).message.time)).toBeLessThan(
    Date.parse('2199-01-01'),
  );
});

test('imported messages are not republished', async () => {
  const { connection, send } = await start();
  const copies = connection.subscribe('copy.>', { max: 1 });
  await send({ after: 0, messages: [message(1)] });
  connection.publish('S', 'live');
  expect((await collect(copies)).map((copy) => copy.string())).toEqual(['live']);
});
