import { once } from 'node:events';
import { jetstream, jetstreamManager } from '@nats-io/jetstream';
import { expect, test } from 'vitest';
import { connectRaw, spawnServer, temporaryDirectory } from '../support/servers.ts';

const HEAP_MIB = 96;
const NEXT = '$JS.API.CONSUMER.MSG.NEXT.ROUGH';

const pub = (subject, body, reply = 'in') => `PUB ${subject} ${reply} ${body.length}\r\n${body}\r\n`;

/** The real process with a small heap, a client to be rough with, and one that only wants its queue to work. */
async function start() {
  const env = { NODE_OPTIONS: `--max-old-space-size=${HEAP_MIB}` };
  const server = await spawnServer(['-p', '-1', '-js', '-sd', temporaryDirectory()], { env });
  const connection = await server.connect();
  const manager = await jetstreamManager(connection, { timeout: 30_000 });
  const client = jetstream(connection, { timeout: 30_000 });
  await manager.streams.add({ name: 'ROUGH', subjects: ['rough'], max_bytes: 128 << 20 });
  await manager.streams.add({ name: 'CALM', subjects: ['calm'], retention: 'workqueue' });
  await manager.consumers.add('CALM', { durable_name: 'Q', ack_policy: 'explicit' });
  const queue = await client.consumers.get('CALM', 'Q');
  const rough = await connectRaw(server.port);
  rough.send('SUB in 1\r\n');

  async function doOneJob() {
    const { seq } = await client.publish('calm');
    const job = await queue.next({ expires: 30_000 });
    expect([job.seq, await job.ackAck({ timeout: 30_000 })]).toEqual([seq, true]);
  }

  /** Does jobs before, all through and after the rough work. */
  async function meanwhile(work) {
    let isOver = false;
    const jobs = async () => {
      while (!isOver) await doOneJob();
      await doOneJob();
    };
    await Promise.all([jobs(), work().finally(() => (isOver = true))]);
  }

  /** Sends as fast as the server reads. Returns how often each text came back; the rest is not kept. */
  async function flood(chunks, texts) {
    const counts = texts.map(() => 0);
    let tail = '';
    let onEnd = () => {};
    rough.socket.removeAllListeners('data').on('data', (bytes) => {
      const lines = tail + bytes.toString('latin1');
      const end = lines.lastIndexOf('\n') + 1;
      tail = lines.slice(end);
      for (const [index, text] of texts.entries())
        counts[index] += lines.slice(0, end).split(text).length - 1;
      if (lines.includes('MSG end 2')) onEnd();
    });
    const ended = new Promise<void>((resolve, reject) => {
      onEnd = resolve;
      rough.socket.on('close', () => reject(new Error(`closed: ${server.stderr.text.slice(-2000)}`)));
    });
    for (const chunk of chunks)
      if (!rough.socket.write(chunk)) await Promise.race([once(rough.socket, 'drain'), ended]);
    // JetStream answers in order, so this one comes last.
    rough.send(`SUB end 2\r\n${pub('$JS.API.INFO', '', 'end')}`);
    await ended;
    return counts;
  }

  return { server, manager, client, rough, meanwhile, flood };
}

test('a flood of pulls over many consumers meets the budget for waiting pulls', async () => {
  const { manager, meanwhile, flood } = await start();
  const names = ['A', 'B', 'C', 'D', 'E'];
  for (const name of names)
    await manager.consumers.add('ROUGH', { durable_name: name, ack_policy: 'explicit', max_waiting: 60_000 });
  await meanwhile(async () => {
    const chunks = names.map((name) => pub(`${NEXT}.${name}`, '1').repeat(60_000));
    const [refused] = await flood(chunks, ['409 Exceeded MaxWaiting']);
    const infos = await Promise.all(names.map((name) => manager.consumers.info('ROUGH', name)));
    const waiting = infos.reduce((sum, info) => sum + info.num_waiting, 0);
    expect(waiting).toBeLessThan(30_000);
    expect(refused + waiting).toBe(300_000);
  });
});

test('a flood of requests with large replies is answered or refused, each one', async () => {
  const { client, meanwhile, flood } = await start();
  await client.publish('rough', 'x'.repeat(8000));
  await meanwhile(async () => {
    const requests = pub('$JS.API.STREAM.MSG.GET.ROUGH', '{"seq":1}').repeat(15_000);
    const [answered, refused] = await flood([requests], ['"seq":1,', 'too many requests']);
    expect(answered + refused).toBe(15_000);
  });
});

test('a flood of new consumers meets the limit on their number', async () => {
  const { meanwhile, flood } = await start();
  const create = (_, index) => {
    const body = { stream_name: 'ROUGH', config: { durable_name: `C${index}`, ack_policy: 'explicit' } };
    return pub(`$JS.API.CONSUMER.CREATE.ROUGH.C${index}`, JSON.stringify(body));
  };
  await meanwhile(async () => {
    const [made, refused] = await flood(Array.from({ length: 6000 }, create), ['"created"', ':10023']);
    expect(refused).toBeGreaterThan(0);
    expect(made + refused).toBe(6000);
  });
});

test('a publisher that outruns the disk is held back, and loses nothing', async () => {
  const { manager, meanwhile, flood } = await start();
  const megabytes = 2 * HEAP_MIB;
  await meanwhile(async () => {
    const chunk = Buffer.from(pub('rough', 'x'.repeat(16_384)).repeat(64));
    expect(await flood(Array(megabytes).fill(chunk), ['"ROUGH","seq"'])).toEqual([64 * megabytes]);
  });
  expect((await manager.streams.info('ROUGH')).state.last_seq).toBe(64 * megabytes);
});

test('a puller that never reads is sent only so much, or is cut off', async () => {
  const { server, manager, client, rough, meanwhile } = await start();
  for (let count = 0; count < 200; count++) await client.publish('rough', Buffer.alloc(500_000));
  await manager.consumers.add('ROUGH', { durable_name: 'A', ack_policy: 'explicit' });
  const delivered = async () => (await manager.consumers.info('ROUGH', 'A')).delivered.stream_seq;
  rough.socket.pause();
  await meanwhile(async () => {
    rough.send(pub(`${NEXT}.A`, '200'));
    await expect.poll(delivered, { timeout: 30_000 }).toBeGreaterThan(0);
    for (let round = 0; round < 50; round++) expect(await delivered()).toBeLessThan(150);
    // Small pulls are not held back, so they fill its `max_pending`.
    rough.send(pub(`${NEXT}.A`, '1').repeat(200));
    await server.stderr.read(/Slow Consumer/i);
  });
});
