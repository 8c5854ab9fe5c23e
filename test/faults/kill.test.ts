import { expect, test } from 'vitest';
import { runGodwit, startServerProcess } from '../support/servers.ts';
import { clientsOf, readAll } from './store-clients.ts';

const HOUR_NANOS = 3600e9;

test('SIGKILL under load keeps every confirmed publish, ack and dedup id', async () => {
  let server = await startServerProcess();
  const { manager } = await clientsOf(server);
  await manager.streams.add({
    name: 'JOBS',
    subjects: ['jobs'],
    retention: 'workqueue',
    duplicate_window: HOUR_NANOS,
  });
  await manager.consumers.add('JOBS', { durable_name: 'workers', ack_policy: 'explicit' });
  const published = new Map<string, number>();
  const ackSent = new Set<number>();
  const acked = new Set<number>();
  const bodyOf = (id) => id.padEnd(300, '.');

  for (let round = 0; round < 3; round++) {
    const { connection, js } = await clientsOf(server);
    const goal = acked.size + 500;
    const publish = async (worker) => {
      for (let index = 0; ; index++) {
        const id = `${round}-${worker}-${index}`;
        published.set(id, (await js.publish('jobs', bodyOf(id), { msgID: id })).seq);
      }
    };
    const publishers = Promise.allSettled(Array.from({ length: 50 }, (_, worker) => publish(worker)));
    const consumer = await js.consumers.get('JOBS', 'workers');
    await new Promise<void>((resolve) => {
      const callback = (message) => {
        ackSent.add(message.seq);
        const confirm = () => acked.add(message.seq).size >= goal && resolve();
        message.ackAck().then(confirm, () => {});
      };
      void consumer.consume({ callback });
    });
    await server.kill();
    await connection.close();
    await publishers;
    server = await server.restart();

    const after = await clientsOf(server);
    const stored = await readAll(after.manager, 'JOBS');
    expect([...published].filter(([id, seq]) => !ackSent.has(seq) && stored.get(seq) !== bodyOf(id))).toEqual(
      [],
    );
    expect([...acked].filter((seq) => stored.has(seq))).toEqual([]);
    const retries = await Promise.all(
      [...published.keys()].map((id) => after.js.publish('jobs', '', { msgID: id })),
    );
    expect(retries.map(({ duplicate, seq }) => duplicate && seq)).toEqual([...published.values()]);
  }
});

test('none of 20 confirmed acks comes back after an immediate SIGKILL', async () => {
  const server = await startServerProcess();
  const { js, manager } = await clientsOf(server);
  await manager.streams.add({ name: 'S', subjects: ['s'] });
  await manager.consumers.add('S', { durable_name: 'c', ack_policy: 'explicit', ack_wait: 1e9 });
  for (let index = 0; index < 21; index++) await js.publish('s', String(index));
  const messages = [];
  for await (const message of await (await js.consumers.get('S', 'c')).fetch({ max_messages: 21 }))
    messages.push(message);
  await Promise.all(messages.slice(0, 20).map((message) => message.ackAck()));

  const after = await clientsOf(await server.restart());
  const consumer = await after.js.consumers.get('S', 'c');
  // The one that was not acked does come back, and after any that were.
  expect((await consumer.next()).seq).toBe(21);
  expect(await consumer.info()).toMatchObject({
    num_ack_pending: 1,
    num_pending: 0,
    ack_floor: { stream_seq: 20 },
  });
});

test('a second server on a store is refused, and so are verify and repair, while the first goes on', async () => {
  const server = await startServerProcess();
  const directory = server.storeDirectory;
  for (const words of [
    ['-p', '-1', '-js', '-sd', directory],
    ['verify', directory],
    ['repair', directory],
  ]) {
    const { code, stderr } = await runGodwit(words);
    expect(stderr).toContain(`is in use by another server (process ${server.child.pid})`);
    expect(code).toBe(1);
  }
  const { js, manager } = await clientsOf(server);
  await manager.streams.add({ name: 'S', subjects: ['s'] });
  expect((await js.publish('s')).seq).toBe(1);
});
