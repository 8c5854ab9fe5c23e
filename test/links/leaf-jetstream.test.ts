import { jetstream, jetstreamManager } from '@nats-io/jetstream';
import { Kvm } from '@nats-io/kv';
import { headers } from '@nats-io/transport-node';
import { describe, expect, it } from 'vitest';
import {
  collect,
  eventually,
  followStreamOf,
  interestAt,
  rawLeaf,
  settle,
  startHub,
  startPair,
  useStreamOf,
} from './linked.ts';

async function startDomains(hubDomain = 'hub', leafDomain = 'edge') {
  const topOf = (domain) => ({ top: domain ? `jetstream { domain: ${domain} }` : '' });
  const { hub, leaf } = await startPair(topOf(hubDomain), topOf(leafDomain));
  const [atHub, atLeaf] = [await hub.connect(), await leaf.connect()];
  await settle(atLeaf, atHub);
  return { hub, leaf, atHub, atLeaf };
}

describe('JetStream over a leaf link', () => {
  it('is reached through its domain, both ways', async () => {
    const { atHub, atLeaf } = await startDomains();
    await useStreamOf(atHub, 'edge');
    await useStreamOf(atLeaf, 'hub');
  });

  it('mirrors and sources, both ways', async () => {
    const { atHub, atLeaf } = await startDomains();
    await followStreamOf(atHub, atLeaf, 'edge');
    await followStreamOf(atLeaf, atHub, 'hub');
  });

  it('serves a bucket and its watchers', async () => {
    const { atHub, atLeaf } = await startDomains();
    const bucket = await new Kvm(jetstream(atHub, { domain: 'edge' })).create('settings');
    await bucket.put('colour', 'red');
    expect((await bucket.get('colour'))?.string()).toBe('red');
    expect((await (await new Kvm(atLeaf).open('settings')).get('colour'))?.string()).toBe('red');
    const { value } = await (await bucket.watch())[Symbol.asyncIterator]().next();
    expect([value.key, value.string()]).toEqual(['colour', 'red']);
  });

  it.each([
    ['hub', 'edge'],
    ['', ''],
  ])('keeps the plain API and buckets on each server, with domains %j and %j', async (...domains) => {
    const { hub, atHub, atLeaf } = await startDomains(...domains);
    await new Kvm(atLeaf).create('settings');
    await settle(atHub, atLeaf);
    expect(await (await jetstreamManager(atHub)).streams.names().next()).toEqual([]);
    await expect(atHub.request('$KV.settings.key', 'x')).rejects.toThrow(/no responders/);
    expect((await interestAt(hub)).filter((key) => /^\$(JS\.API|KV|SYS)/.test(key))).toEqual([]);
  });

  it('takes no plain API request from a link, however it is dressed', async () => {
    const hub = await startHub({ top: 'jetstream { domain: hub }' });
    const client = await hub.connect();
    const { streams } = await jetstreamManager(client);
    await streams.add({ name: 'KEPT' });
    const answers = collect(client, '$JS.ACK.>');
    await client.flush();
    const raw = await rawLeaf(hub);
    raw.send('LMSG $JS.API.STREAM.DELETE.KEPT $JS.ACK.x 0\r\n\r\n');
    raw.send('LMSG $JS.hub.API.INFO $JS.ACK.s.c.1.1.1.1.1@$JS.hub.API.STREAM.DELETE.KEPT 0\r\n\r\n');
    await eventually(() => expect(answers).toEqual([expect.stringContaining('account_info_response')]));
    expect(await streams.names().next()).toEqual(['KEPT']);
  });

  it('stores a message in every linked stream that has its subject', async () => {
    const { atHub, atLeaf } = await startDomains();
    const managers = [await jetstreamManager(atHub), await jetstreamManager(atLeaf)];
    for (const { streams } of managers) await streams.add({ name: 'EVENTS', subjects: ['events'] });
    await settle(atLeaf, atHub);
    await jetstream(atLeaf).publish('events');
    for (const { streams } of managers) {
      await eventually(async () => expect((await streams.info('EVENTS')).state.messages).toBe(1));
    }
  });

  it('keeps an ack from the queue of the same name in another domain', async () => {
    const { atHub, atLeaf } = await startDomains();
    async function borrow(client, subject) {
      const { streams, consumers } = await jetstreamManager(client);
      await streams.add({ name: 'JOBS', subjects: [subject], retention: 'workqueue' });
      await consumers.add('JOBS', { durable_name: 'workers', ack_policy: 'explicit' });
      await jetstream(client).publish(subject);
      const message = await (await jetstream(client).consumers.get('JOBS', 'workers')).next();
      return { message, count: async () => (await streams.info('JOBS')).state.messages };
    }
    const [ofHub, ofLeaf] = [await borrow(atHub, 'hub.jobs'), await borrow(atLeaf, 'edge.jobs')];
    await settle(atLeaf, atHub);
    await ofLeaf.message?.ackAck();
    await settle(atLeaf, atHub);
    expect([await ofHub.count(), await ofLeaf.count()]).toEqual([1, 0]);
  });

  it('takes an exactly-once step only for a delivery of its own domain, from its own client', async () => {
    const { atHub, atLeaf } = await startDomains();
    const { streams, consumers } = await jetstreamManager(atHub);
    await streams.add({ name: 'JOBS', subjects: ['jobs'], retention: 'workqueue' });
    await streams.add({ name: 'RESULTS', subjects: ['results'] });
    await consumers.add('JOBS', { durable_name: 'workers', ack_policy: 'explicit' });
    await jetstream(atHub).publish('jobs');
    const inbox = atHub.subscribe('inbox');
    atHub.publish('$JS.API.CONSUMER.MSG.NEXT.JOBS.workers', '1', { reply: 'inbox' });
    const { reply } = (await inbox[Symbol.asyncIterator]().next()).value;
    function step(client, ackSubject) {
      const sent = headers();
      sent.set('Godwit-Ack', ackSubject);
      return jetstream(client).publish('results', '', { headers: sent });
    }
    await settle(atLeaf, atHub);
    await expect(step(atLeaf, reply)).rejects.toThrow('only for direct clients');
    await expect(step(atHub, reply.replace('.hub.', '.edge.'))).rejects.toThrow('by this server');
    await step(atHub, reply);
    expect((await streams.info('JOBS')).state.messages).toBe(0);
  });
});
