import { expect, test } from 'vitest';
import { Message } from '../../src/protocol/message.ts';
import { SimulatedServer, sequencesOf } from '../support/simulated-server.ts';

async function startWith(config = {}) {
  const server = await SimulatedServer.start();
  await server.addStream({ name: 'S', subjects: ['s.>'], ...config });
  return server;
}

const countOf = async (server) => (await server.streamState('S')).messages;

test('a rollup on a subject with a star in it removes only that subject', async () => {
  const server = await startWith({ allow_rollup_hdrs: true });
  for (const subject of ['s.a', 's.*', 's.b']) await server.publish(subject);
  await server.publish('s.*', '', { 'Nats-Rollup': 'sub' });
  await server.crash();
  await server.addConsumer('S', { durable_name: 'Q' });
  expect(sequencesOf(await server.pull('S', 'Q', 9))).toEqual([1, 3, 4]);
});

test('a rollup removes a long history of its subject, and no other', async () => {
  const server = await startWith({ allow_rollup_hdrs: true });
  for (let count = 0; count < 1500; count++) server.send(count % 100 === 0 ? 's.b' : 's.a');
  await server.publish('s.a', '', { 'Nats-Rollup': 'sub' });
  expect(await countOf(server)).toBe(16);
});

test('a transform cannot put a line break in a subject', async () => {
  const server = await SimulatedServer.start();
  const config = { name: 'S', subjects: ['s.*'], subject_transform: { src: 's.*', dest: '{{a\r\nb}}' } };
  expect((await server.api('STREAM.CREATE.S', config)).error.err_code).toBe(10156);
});

test('a publish that the transform leaves without a subject is refused', async () => {
  const server = await startWith({ subject_transform: { src: 's.*', dest: '{{split(1,-)}}' } });
  expect((await server.publish('s.--')).error.description).toContain('no valid subject');
  expect(await server.publish('s.a-b')).toMatchObject({ seq: 1 });
});

test('a dead letter is not redriven to a subject with white space', async () => {
  const server = await startWith();
  await server.addStream({ name: 'D', subjects: ['d'] });
  const headers = Buffer.from('NATS/1.0\r\nGodwit-Dead-Subject: s.a\nb\r\n\r\n');
  const message = { seq: 1, time: '2020-01-01T00:00:00Z', subject: 'd', hdr_size: headers.length };
  const messages = [{ ...message, data: headers.toString('base64') }];
  await server.api('GODWIT.IMPORT.D', { source: 'elsewhere', messages });
  expect((await server.api('GODWIT.REDRIVE.D')).error.description).toContain('white space');
});

test('a purge by half a surrogate pair does the same live and on replay', async () => {
  const server = await startWith();
  await server.publish('s.\ufffd');
  await server.api('STREAM.PURGE.S', { filter: 's.\ud800' });
  const live = await countOf(server);
  await server.crash();
  expect(await countOf(server)).toBe(live);
});

test.each([
  [undefined, 700, 700],
  ['s.1', 100, 1100],
  [undefined, 5000, 2000],
])('a purge of %s that keeps %i counts across blocks', async (filter, keep, left) => {
  const server = await startWith();
  for (let count = 0; count < 2000; count++) server.send(`s.${count % 2}`, 'x'.repeat(500));
  await server.api('STREAM.PURGE.S', { filter, keep });
  expect(await server.streamState('S')).toMatchObject({ messages: left, last_seq: 2000 });
});

test('a stream does not store its own deliveries, and does store those of another', async () => {
  const server = await startWith();
  await server.addStream({ name: 'T', subjects: ['t'] });
  await server.addConsumer('S', { durable_name: 'C', ack_policy: 'none' });
  await server.addConsumer('S', { durable_name: 'P', ack_policy: 'none', deliver_subject: 't' });
  await server.publish('s.a');
  server.send('$JS.API.CONSUMER.MSG.NEXT.S.C', { batch: 1000 }, { reply: 's.back' });
  await server.settle();
  expect([await countOf(server), (await server.streamState('T')).messages]).toEqual([1, 1]);
});

test("the server's answer to a chosen reply subject is neither a request nor an ack", async () => {
  const server = await startWith();
  await server.addConsumer('S', { durable_name: 'Q' });
  for (const subject of ['s.a', 's.b']) await server.publish(subject);
  const [own, other] = await server.pull('S', 'Q', 2);
  const worker = server.connect({ mayPublish: (subject) => subject === own.reply });
  for (const reply of [other.reply, '$JS.API.STREAM.DELETE.S']) worker.send(own.reply, '+WPI', { reply });
  await server.settle();
  expect((await server.consumerInfo('S', 'Q')).num_ack_pending).toBe(2);
});

test("Godwit-Ack on a batch's eob marker is refused, and nothing is stored or acked", async () => {
  const server = await startWith({ allow_atomic: true });
  await server.addConsumer('S', { durable_name: 'Q' });
  await server.publish('s.a');
  const [delivery] = await server.pull('S', 'Q');
  await server.request('s.b', '', { 'Nats-Batch-Id': 'b', 'Nats-Batch-Sequence': 1 });
  const marker = { 'Nats-Batch-Id': 'b', 'Nats-Batch-Sequence': 2, 'Nats-Batch-Commit': 'eob' };
  const { error } = await server.publish('s.b', '', { ...marker, 'Godwit-Ack': delivery.reply });
  expect(error.description).toContain('eob');
  expect([await countOf(server), (await server.consumerInfo('S', 'Q')).num_ack_pending]).toEqual([1, 1]);
});

test('a first_seq that came with an update does not move the stream at a restart', async () => {
  const server = await startWith();
  await server.publish('s.a');
  await server.api('STREAM.UPDATE.S', { name: 'S', subjects: ['s.>'], first_seq: 1000 });
  await server.restart();
  expect(await server.publish('s.a')).toMatchObject({ seq: 2 });
});

test('subjects that are not UTF-8 keep their bytes and their count across restarts', async () => {
  const server = await startWith({ max_msgs_per_subject: 1 });
  for (const subject of ['s.\xffa', 's.\xffa', 's.\xc3b']) {
    const message = Message.of({ subject: 's.xx' });
    message.bytes.write(subject, 'latin1');
    server.space.publish(message, server.origin);
  }
  await server.settle();
  await server.crash();
  await server.restart();
  expect(await server.streamState('S')).toMatchObject({ messages: 2, num_subjects: 2, first_seq: 2 });
  const { bytes, subjectStart, subjectEnd } = server.engine.account('$G').streams.get('S').stream.read(3);
  expect(bytes.toString('latin1', subjectStart, subjectEnd)).toBe('s.\xc3b');
});
