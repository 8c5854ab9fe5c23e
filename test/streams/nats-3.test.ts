import { jetstreamManager } from '@nats-io/jetstream';
import { Kvm } from '@nats-io/kv';
import { Objm } from '@nats-io/obj';
import { connect, nanos } from '@nats-io/transport-node';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startTestServer } from '../support/servers.ts';
import { takeFrom } from './take-from.ts';

async function start() {
  const connection = await connect({ servers: (await startTestServer()).url });
  onTestFinished(() => connection.close());
  const jsm = await jetstreamManager(connection);
  await jsm.streams.add({ name: 'S', subjects: ['s.>'], allow_direct: true });
  const js = jsm.jetstream();
  const fill = (count, body = 'x') =>
    Promise.all(Array.from({ length: count }, (_, index) => js.publish(`s.${index % 3}`, body)));
  return { connection, jsm, js, fill };
}

const textsOf = (entries) => entries.map((entry) => `${entry.operation} ${entry.key} ${entry.string()}`);

describe('streams through @nats-io 3', () => {
  it('manages streams and consumers, with errors that the client knows', async () => {
    const { jsm } = await start();
    expect((await jsm.streams.update('S', { max_msgs: 9 })).config.max_msgs).toBe(9);
    expect(await jsm.streams.find('s.a')).toBe('S');
    await jsm.consumers.add('S', { durable_name: 'C', ack_policy: 'explicit' });
    expect((await jsm.consumers.update('S', 'C', { max_deliver: 2 })).config.max_deliver).toBe(2);
    expect(await takeFrom(jsm.consumers.list('S'))).toMatchObject([{ name: 'C' }]);
    await expect(jsm.consumers.info('S', 'D')).rejects.toMatchObject({ name: 'ConsumerNotFoundError' });
    await jsm.streams.delete('S');
    await expect(jsm.streams.info('S')).rejects.toMatchObject({ name: 'StreamNotFoundError' });
  });

  it('consumes a filtered backlog and acks it', async () => {
    const { jsm, js, fill } = await start();
    await fill(900);
    await jsm.consumers.add('S', {
      durable_name: 'C',
      ack_policy: 'explicit',
      filter_subjects: ['s.0', 's.2'],
    });
    const consumer = await js.consumers.get('S', 'C');
    const messages = await takeFrom(await consumer.consume({ max_messages: 50 }), 600);
    expect(new Set(messages.map(({ subject }) => subject))).toEqual(new Set(['s.0', 's.2']));
    await Promise.all(messages.map((message) => message.ackAck()));
    expect(await consumer.info()).toMatchObject({
      num_pending: 0,
      num_ack_pending: 0,
      ack_floor: { stream_seq: 900 },
    });
  });

  it('pushes a large backlog under flow control', async () => {
    const { jsm, js, fill } = await start();
    await fill(100, 'x'.repeat(100_000));
    await jsm.consumers.add('S', {
      name: 'P',
      deliver_subject: 'out',
      ack_policy: 'none',
      flow_control: true,
      idle_heartbeat: nanos(5000),
    });
    const messages = await takeFrom(await (await js.consumers.getPushConsumer('S', 'P')).consume(), 100);
    expect(messages.map(({ seq }) => seq)).toEqual(messages.map((_, index) => index + 1));
  });

  it('reads in order from a sequence, and directly', async () => {
    const { jsm, js, fill } = await start();
    await fill(9);
    const ordered = await js.consumers.get('S', { opt_start_seq: 7 });
    expect(await takeFrom(await ordered.consume(), 3)).toMatchObject([{ seq: 7 }, { seq: 8 }, { seq: 9 }]);
    const batch = await takeFrom(await jsm.direct.getBatch('S', { seq: 2, batch: 2 }));
    const latest = await takeFrom(await jsm.direct.getLastMessagesFor('S', { multi_last: ['s.0', 's.1'] }));
    expect([...batch, ...latest].map(({ seq }) => seq)).toEqual([2, 3, 7, 8]);
  });

  it('keeps keys with history, revisions and watches', async () => {
    const bucket = await new Kvm((await start()).connection).create('settings', { history: 2 });
    const watch = await bucket.watch();
    for (const value of ['red', 'green', 'blue']) await bucket.put('color', value);
    await expect(bucket.update('color', 'stale', 1)).rejects.toThrow('wrong last sequence');
    expect(textsOf(await takeFrom(await bucket.history()))).toEqual(['PUT color green', 'PUT color blue']);
    await bucket.put('size', 'large');
    await bucket.purge('color');
    expect(await takeFrom(await bucket.keys())).toEqual(['size']);
    expect(textsOf(await takeFrom(watch, 5)).slice(2)).toEqual([
      'PUT color blue',
      'PUT size large',
      'PURGE color ',
    ]);
  });

  it('replaces and deletes objects, and frees their chunks', async () => {
    const files = await new Objm((await start()).connection).create('files');
    const content = Buffer.alloc(1_500_000, 'godwit');
    await files.putBlob({ name: 'large' }, Buffer.from('draft'));
    await files.putBlob({ name: 'large' }, content);
    expect(content.equals(await files.getBlob('large'))).toBe(true);
    await files.delete('large');
    expect(await files.list()).toEqual([]);
    expect((await files.status()).size).toBeLessThan(1000);
  });
});
