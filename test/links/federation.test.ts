import { jetstream } from '@nats-io/jetstream';
import { expect, test } from 'vitest';
import { connectRaw, startTestServer } from '../support/servers.ts';
import { startProxy } from './faulty-proxy.ts';
import {
  attemptAfterHandBack,
  attemptOf,
  BORROWING,
  bodiesOf,
  confirm,
  federate,
  federationWith,
  hasLength,
  headersOf,
  linkIs,
  linkOf,
  NEXT,
  openSite,
  startBorrower,
} from './federated.ts';
import { collect, eventually } from './linked.ts';

const startSites = async (options = {}) => federate(await startTestServer(), options);
const pingsPass = (proxy, count = 1) => {
  const pings = () => proxy.sent.split('PING').length;
  const wanted = pings() + count;
  return eventually(() => expect(pings()).toBeGreaterThanOrEqual(wanted));
};

test('nothing crosses without demand, or while the site has work of its own', async () => {
  const { east, west, proxy } = await startSites();
  await east.addMany(3);
  await west.addMany(3);
  const { received } = west.pull({ batch: 2 });
  await hasLength(received, 2);
  await pingsPass(proxy);
  expect(proxy.sent).not.toContain('PUB');
  expect((await east.info()).delivered.consumer_seq).toBe(0);
});

test('it borrows what the pulls ask for and no more, and the message stays upstream until acked', async () => {
  const { east, west } = await startSites();
  await east.addMany(10);
  await west.add('own');
  const { received } = west.pull({ batch: 4 });
  await hasLength(received, 4);
  expect(bodiesOf(received)).toEqual(['own', '0', '1', '2']);
  expect(received[1].subject).toBe('jobs.new');
  expect(received[1].reply).toMatch(/^\$JS\.ACK\.east\.borrowed\.JOBS\.workers\.1\.1\.1\.\d+\.9$/);
  expect(await east.info()).toMatchObject({ num_ack_pending: 3, num_pending: 7 });
  await confirm(west, received[1]);
  expect([await east.stored(), await west.stored()]).toEqual([9, 1]);
});

test('a pull with max_bytes borrows about what fits', async () => {
  const { east, west } = await startSites();
  await east.addMany(100);
  const { received } = west.pull({ batch: 1_000_000, max_bytes: 500 });
  await eventually(() => expect(received.length).toBeGreaterThan(3));
  await west.hasWaiting(0);
  expect((await east.info()).delivered.consumer_seq).toBeLessThanOrEqual(received.length + 1);
});

test('headers and large bodies arrive as they were stored', async () => {
  const upstream = await startTestServer();
  const { west, server } = await federate(upstream);
  const block = 'NATS/1.0\r\nb:  2\r\nA:1\r\nb: é\r\n\r\n';
  const size = Buffer.byteLength(block);
  const stored = ` ${size} ${size + 900_000}\r\n${block}${'x'.repeat(900_000)}\r\n`;
  (await connectRaw(upstream.port, { headers: true })).send(`HPUB jobs.big${stored}`);
  const worker = await connectRaw(server.port, { headers: true });
  worker.send(`SUB inbox 1\r\nPUB ${NEXT} inbox 0\r\n\r\n`);
  expect(await worker.read('x\r\n')).toContain(Buffer.from(stored).toString('latin1'));
  await west.hasWaiting(0);
});

test("the upstream's own workers come first, also for a place among the waiting pulls", async () => {
  const { east, west } = await startSites({ eastQueue: { max_waiting: 2 } });
  const away = west.pull({ batch: 5 });
  await east.hasWaiting(1);
  const first = east.pull({ batch: 2 });
  await east.hasWaiting(2);
  const second = east.pull({ batch: 1 });
  await east.addMany(5);
  await hasLength(away.received, 2);
  expect(bodiesOf([...first.received, ...second.received]).sort()).toEqual(['0', '1', '2']);
  expect(bodiesOf(away.received)).toEqual(['3', '4']);
});

test('an upstream that has workers lends only what they leave for 100 ms', async () => {
  const { east, west } = await startSites();
  await east.add('own');
  await east.take();
  const lent = west.take();
  await east.hasWaiting(1);
  await east.add('left');
  const storedMs = Number((await lent).reply?.split('.').at(-2)) / 1e6;
  expect(Date.parse((await east.info()).delivered.last_active as never) - storedMs).toBeGreaterThan(98);
});

test("the storing site's selector, attempts and dead letters hold", async () => {
  const metadata = { 'godwit.selector': "kind = 'a'", 'godwit.dead_letter': 'keep' };
  const { east, west } = await startSites({ eastQueue: { max_deliver: 2, metadata } });
  await east.add('unmatched', { kind: 'b' });
  await east.add('fails', { kind: 'a' });
  await east.add('refused', { kind: 'a' });
  for (const [body, attempt, verb] of [
    ['fails', 1, '-NAK'],
    ['fails', 2, '-NAK'],
    ['refused', 1, '+TERM no use'],
  ] as const) {
    const message = await west.take();
    expect([message.string(), attemptOf(message)]).toEqual([body, attempt]);
    await confirm(west, message, '+WPI');
    await confirm(west, message, verb);
  }
  const dead = (await east.client.request('$JS.API.GODWIT.BROWSE.JOBS.workers', '{"state":"dead"}')).string();
  expect(JSON.parse(dead).messages).toHaveLength(2);
  expect(dead).toContain('no use');
});

test('a superseded ack is not confirmed, +NXT acks and pulls, and Godwit-Ack is refused', async () => {
  const { east, west } = await startSites();
  await east.addMany(2, () => ({ 'Godwit-Group': 'g' }));
  const stale = await west.take();
  await confirm(west, stale, '-NAK');
  const current = await west.take();
  await expect(confirm(west, stale)).rejects.toThrow(/no responders/);
  const step = { headers: headersOf({ 'Godwit-Ack': current.reply as string }) };
  await expect(jetstream(west.client).publish('jobs.next', '', step)).rejects.toThrow(/Godwit-Ack/);
  expect([await east.stored(), await west.stored()]).toEqual([2, 0]);
  const next = collect(west.client, 'next');
  west.client.publish(current.reply as string, '+NXT', { reply: 'next' });
  await eventually(() => expect(next).toEqual(['jobs.new 1']));
  expect(await east.stored()).toBe(1);
});

test('a malformed or oversized ack does not harm the link', async () => {
  const { east, west, server } = await startSites();
  await east.add('job');
  const message = await west.take();
  const malformed = west.client.request(`${message.reply}${'9'.repeat(3000)}`, '+ACK', { timeout: 40_000 });
  await expect(malformed).rejects.toThrow(/no responders/);
  await confirm(west, message, `+TERM ${'x'.repeat(500_000)}`);
  expect(await east.stored()).toBe(0);
  expect(await linkOf(server)).toMatchObject({ up: true, reconnects: 0 });
});

test('a message that finds no taker goes back without using up an attempt', async () => {
  const sites = await startSites({ eastQueue: { max_deliver: 1 } });
  expect(await attemptAfterHandBack(sites)).toBe(1);
});

test('the pull is withdrawn when its worker leaves, the key is dropped or the queue is paused', async () => {
  const { east, west } = await startSites();
  const { leave } = west.pull();
  await east.hasWaiting(1);
  leave();
  await east.hasWaiting(0);
  west.pull();
  await east.hasWaiting(1);
  await west.manager.consumers.update('JOBS', 'workers', { metadata: {} });
  await east.hasWaiting(0);
  await west.manager.consumers.update('JOBS', 'workers', BORROWING);
  await east.hasWaiting(1);
  await west.manager.consumers.pause('JOBS', 'workers', new Date(Date.now() + 3_600_000));
  await east.hasWaiting(0);
});

test("the borrowing queue's rate holds, and it takes nothing ahead of it", async () => {
  const { east, west, proxy } = await startSites({
    westQueue: { metadata: { ...BORROWING.metadata, 'godwit.rate': '1/h' } },
  });
  await east.addMany(5);
  const { received } = west.pull({ batch: 5 });
  await hasLength(received, 1);
  await pingsPass(proxy);
  expect([received.length, (await east.info()).num_ack_pending]).toEqual([1, 1]);
});

test("it keeps within the upstream's max_batch and max_expires", async () => {
  const { east, west } = await startSites({ eastQueue: { max_batch: 3, max_expires: 2e8 } });
  await east.addMany(10);
  await hasLength(west.pull({ batch: 10 }).received, 10);
});

test('it finds the backlog behind an upstream that is down and one that is empty', async () => {
  const [empty, full] = [await startTestServer(), await startTestServer()];
  const down = await startProxy(empty.port);
  down.stall();
  await openSite(empty.url);
  await (await openSite(full.url)).add('far');
  const server = await startBorrower(
    `federation { upstreams { a { url: "${down.url}" }, b { url: "${empty.url}" }, c { url: "${full.url}" } } }`,
  );
  const site = await openSite(server.url, { metadata: { 'godwit.federate': 'a,b,c' } });
  expect((await site.take()).reply).toMatch(/^\$JS\.ACK\.c\.borrowed\./);
});

test('acks reach an upstream with a domain, and name the domain of the site that borrowed', async () => {
  const upstream = await startTestServer({ configText: 'jetstream { domain: one }' });
  const { east, west } = await federate(upstream, { top: 'jetstream { domain: two }' });
  await east.add('job');
  const message = await (await jetstream(west.client).consumers.get('JOBS', 'workers')).next();
  expect(message?.info).toMatchObject({ domain: 'east', account_hash: 'borrowed-two', streamSequence: 1 });
  expect(await message?.ackAck()).toBe(true);
  expect(await east.stored()).toBe(0);
});

test('a ring of three is quiet when idle, passes no pull on, and handles every message once', async () => {
  const last = { port: 0 };
  const closing = await startProxy(() => last.port);
  const servers = [await startBorrower(federationWith(closing.url))];
  const proxies = [closing];
  for (const index of [0, 1]) {
    proxies.push(await startProxy(servers[index].port));
    servers.push(await startBorrower(federationWith(proxies[index + 1].url)));
  }
  last.port = servers[2].port;
  const sites = await Promise.all(servers.map((server) => openSite(server.url, BORROWING)));
  for (const server of servers) await linkIs(server, { up: true });
  const pullCounts = () => proxies.map((proxy) => proxy.sent.split(NEXT).length - 1);

  await sites[0].add('two sites away');
  const done = await sites[2].work();
  await sites[1].hasWaiting(1);
  await pingsPass(proxies[1]);
  expect([done, pullCounts().slice(0, 2)]).toEqual([[], [0, 0]]);

  for (const site of sites.slice(0, 2)) await site.work(done);
  await sites[0].isEmpty();
  await Promise.all(sites.map((site, at) => site.addMany(200 * at)));
  for (const site of sites) await site.isEmpty();
  expect(done).toHaveLength(601);
  await pingsPass(closing, 2);
  const before = pullCounts();
  await pingsPass(closing, 2);
  // A waiting pull is renewed every 20 seconds, which may fall into this time.
  for (const [at, count] of pullCounts().entries()) expect(count - before[at]).toBeLessThanOrEqual(1);
});
