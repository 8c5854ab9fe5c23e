import { AckPolicy, connect, consumerOpts, RetentionPolicy } from 'nats';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startTestServer } from '../support/servers.ts';
import { takeFrom } from './take-from.ts';

async function start(stream = {}) {
  const connection = await connect({ servers: (await startTestServer()).url });
  onTestFinished(() => connection.close());
  const manager = await connection.jetstreamManager();
  await manager.streams.add({ name: 'S', subjects: ['s.>'], ...stream });
  return { manager, client: connection.jetstream() };
}

function publishNumbers(client, count) {
  return Promise.all(Array.from({ length: count }, (_, index) => client.publish('s.a', String(index + 1))));
}

describe('streams through nats 2', () => {
  it('publishes with an id and an expectation', async () => {
    const { client } = await start();
    expect(await client.publish('s.a', 'x', { msgID: 'k' })).toMatchObject({ seq: 1, duplicate: false });
    expect(await client.publish('s.a', 'x', { msgID: 'k' })).toMatchObject({ seq: 1, duplicate: true });
    await expect(client.publish('s.a', 'x', { expect: { lastSequence: 7 } })).rejects.toThrow(
      'wrong last sequence: 1',
    );
  });

  it('drains a work queue by pulling, with a retry', async () => {
    const { manager, client } = await start({ retention: RetentionPolicy.Workqueue });
    await manager.consumers.add('S', { durable_name: 'C', ack_policy: AckPolicy.Explicit });
    await publishNumbers(client, 3);
    const consumer = await client.consumers.get('S', 'C');
    (await consumer.next()).nak();
    const messages = await takeFrom(await consumer.fetch({ max_messages: 3 }), 3);
    expect(messages.map(({ seq, redelivered }) => [seq, redelivered])).toEqual([
      [1, true],
      [2, false],
      [3, false],
    ]);
    await Promise.all(messages.map((message) => message.ackAck()));
    expect((await manager.streams.info('S')).state.messages).toBe(0);
  });

  it('shares a push consumer within a deliver group', async () => {
    const { client } = await start();
    const seen = [[], []];
    for (const sequences of seen) {
      const options = consumerOpts().durable('C').deliverTo('out').queue('workers').ackExplicit();
      await client.subscribe(
        's.>',
        options.callback((_, message) => message && sequences.push(message.seq)),
      );
    }
    await publishNumbers(client, 100);
    await expect.poll(() => seen.flat().length, { timeout: 20_000 }).toBe(100);
    expect(new Set(seen.flat()).size).toBe(100);
    expect(seen.map((sequences) => sequences.length)).not.toContain(0);
  });

  it('reads in order through both kinds of ordered consumer', async () => {
    const { client } = await start();
    const sequences = (await publishNumbers(client, 300)).map(({ seq }) => seq);
    const pulled = await (await client.consumers.get('S')).consume();
    const pushed = await client.subscribe('s.>', consumerOpts().orderedConsumer());
    for (const messages of [pulled, pushed]) {
      expect((await takeFrom(messages, 300)).map(({ seq }) => seq)).toEqual(sequences);
    }
  });

  it('keeps keys and objects', async () => {
    const { client } = await start();
    const bucket = await client.views.kv('settings', { history: 5 });
    await bucket.update('color', 'green', await bucket.create('color', 'red'));
    expect((await bucket.get('color')).string()).toBe('green');
    const files = await client.views.os('files');
    const content = Buffer.alloc(300_000, 'godwit');
    await files.putBlob({ name: 'large' }, content);
    expect(content.equals(await files.getBlob('large'))).toBe(true);
  });
});
