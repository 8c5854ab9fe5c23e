import { connect as connect3 } from '@nats-io/transport-node';
import { connect as connect2 } from 'nats';
import { expect, onTestFinished, test } from 'vitest';
import { connectRaw, startTestServer } from '../support/servers.ts';

test.each([
  ['nats 2', connect2],
  ['@nats-io 3', connect3],
])('%s publishes, shares a queue, requests and hears of no responders', async (_, connect) => {
  const server = await startTestServer();
  const client = await connect({ servers: server.url });
  onTestFinished(() => client.close());
  const heard = [];
  client.subscribe('job.>', { max: 3, callback: (_, message) => heard.push(message.subject) });
  for (const name of ['left', 'right']) {
    client.subscribe('job.*', { queue: 'workers', callback: (_, message) => message.respond(name) });
  }
  const replies = await Promise.all(
    [1, 2, 3, 4].map((job) => client.request(`job.${job}`, '', { timeout: 30_000 })),
  );
  expect(replies.map((reply) => reply.string()).sort()).toEqual(['left', 'left', 'right', 'right']);
  expect(heard).toEqual(['job.1', 'job.2', 'job.3']);
  await expect(client.request('nobody', '', { timeout: 30_000 })).rejects.toThrow(/503|no responders/);
});

test('clients that never read, drip bytes or flood subscriptions leave a good one working', async () => {
  const server = await startTestServer({ configText: 'max_pending: 2MB\nmax_subscriptions: 1000' });
  const [deaf, dripper, flooder] = await Promise.all([1, 2, 3].map(() => connectRaw(server.port)));
  deaf.send('SUB bulk 1\r\n');
  await deaf.flush();
  deaf.socket.pause();
  flooder.send(Array.from({ length: 5000 }, (_, sid) => `SUB flood.${sid}.* ${sid}\r\n`).join(''));

  const good = await server.connect();
  let bulkCount = 0;
  good.subscribe('bulk', { callback: () => void bulkCount++ });
  const dripped = good.subscribe('drip', { max: 1 });
  const drops = `PUB drip 64\r\n${'d'.repeat(64)}\r\n`;
  for (const drop of drops) {
    dripper.send(drop);
    good.publish('bulk', Buffer.alloc(400_000));
    await good.flush();
  }

  expect(bulkCount).toBe(drops.length);
  expect((await dripped[Symbol.asyncIterator]().next()).value.string()).toBe('d'.repeat(64));
  expect((await flooder.flush()).split('maximum subscriptions exceeded')).toHaveLength(4001);
  expect(server.logs.filter(({ message }) => message.startsWith('Slow Consumer'))).toMatchObject([
    { cid: deaf.info.client_id },
  ]);
});
