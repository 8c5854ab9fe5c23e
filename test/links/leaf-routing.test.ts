import { headers } from '@nats-io/transport-node';
import { describe, expect, it } from 'vitest';
import {
  collect,
  eventually,
  hears,
  interestAt,
  leafzOf,
  linksAreUp,
  rawLeaf,
  settle,
  startHub,
  startLeaf,
  startPair,
} from './linked.ts';

describe('messages over a leaf link', () => {
  it('cross only while they are wanted, and once however many want them', async () => {
    const { hub, leaf } = await startPair();
    const [atHub, atLeaf] = [await hub.connect(), await leaf.connect()];
    const seen = [collect(atLeaf, 'a.*'), collect(atLeaf, 'a.b'), collect(atLeaf, 'a.>', 'q')];
    await hears(hub, 'a.> q');
    atHub.publish('unwanted', 'x');
    atHub.publish('a.b', 'y');
    await eventually(() => expect(seen).toEqual([['a.b y'], ['a.b y'], ['a.b y']]));
    expect((await leafzOf(hub)).leafs[0]).toMatchObject({ out_msgs: 1, out_bytes: 1, in_msgs: 0 });
    await atLeaf.close();
    await eventually(async () =>
      expect((await interestAt(hub)).filter((key) => key.startsWith('a.'))).toEqual([]),
    );
  });

  it('keep their headers, order and large bodies, and get replies or no-responders', async () => {
    const { hub, leaf } = await startPair();
    const [atHub, atLeaf] = [await hub.connect(), await leaf.connect()];
    await expect(atLeaf.request('écho')).rejects.toThrow(/no responders/);
    atHub.subscribe('écho', {
      queue: 'é',
      callback: (_, got) => void got.respond(got.data, { headers: got.headers }),
    });
    const seen = collect(atHub, 'numbers');
    await settle(atLeaf, atHub);
    const sent = headers();
    sent.set('Trace', '7');
    const body = Buffer.alloc(900_000, 'abc\r\n');
    const reply = await atLeaf.request('écho', body, { headers: sent, timeout: 30_000 });
    expect([reply.headers?.get('Trace'), body.equals(reply.data)]).toEqual(['7', true]);
    const numbers = Array.from({ length: 20_000 }, (_, index) => `numbers ${index}`);
    for (const index of numbers.keys()) atLeaf.publish('numbers', String(index));
    await settle(atLeaf, atHub);
    expect(seen).toEqual(numbers);
  });

  it('go to one member of a queue group, a local one if there is any', async () => {
    const { hub, leaf: left } = await startPair();
    const right = await startLeaf(hub);
    const [atHub, atLeft, atRight] = await Promise.all([hub, left, right].map((server) => server.connect()));
    const [byLeft, byRight] = [collect(atLeft, 'work', 'q'), collect(atRight, 'work', 'q')];
    const watched = collect(atRight, 'work');
    async function send(from) {
      for (const to of [atHub, atLeft, atRight]) await settle(from, to);
      for (let count = 0; count < 10; count++) from.publish('work');
      for (const to of [atHub, atLeft, atRight]) await settle(from, to);
    }
    await send(atLeft);
    expect([byLeft.length, byRight.length, watched.length]).toEqual([10, 0, 10]);
    await send(atHub);
    expect([byLeft.length, byRight.length, watched.length]).toEqual([15, 5, 20]);
    const byHub = collect(atHub, 'work', 'q');
    await send(atHub);
    expect([byHub.length, byLeft.length, byRight.length]).toEqual([10, 15, 5]);
  });

  it('tell the size of a queue group as it changes', async () => {
    const hub = await startHub();
    const raw = await rawLeaf(hub);
    const other = await rawLeaf(hub, { name: 'other' });
    const member = (await hub.connect()).subscribe('work', { queue: 'q' });
    await raw.read('LS+ work q 1\r\n');
    other.send('LS+ work q 3\r\n');
    await raw.read('LS+ work q 4\r\n');
    member.unsubscribe();
    await raw.read('LS+ work q 3\r\n');
    other.socket.destroy();
    await raw.read('LS- work q\r\n');
  });

  it('do not return to the cluster that they came from', async () => {
    const hub = await startHub();
    const first = await rawLeaf(hub, { name: 'a', cluster: 'east' });
    const second = await rawLeaf(hub, { name: 'b', cluster: 'east' });
    const outsider = await rawLeaf(hub, { name: 'c', cluster: 'west' });
    for (const raw of [second, outsider]) raw.send('LS+ news\r\n');
    await second.flush();
    await first.read('LS+ news\r\n');
    first.send('LMSG news 2\r\nhi\r\n');
    await outsider.read('LMSG news 2\r\nhi\r\n');
    expect(await second.flush()).not.toContain('LMSG');
  });

  it('are renamed by the mappings of the account that they enter', async () => {
    const { hub, leaf } = await startPair({ top: 'mappings { "old.*": "new.$1" }' });
    const [atHub, atLeaf] = [await hub.connect(), await leaf.connect()];
    const seen = collect(atHub, 'new.*', 'q');
    await settle(atLeaf, atHub);
    atLeaf.publish('old.a', 'x');
    await settle(atLeaf, atHub);
    expect(seen).toEqual(['new.a x']);
  });

  it('reach a service that the account imports', async () => {
    const top = `accounts {
      API { users: [{ user: api, password: p }], exports: [{ service: price }] }
      EDGE { users: [{ user: edge, password: p }], imports: [{ service: { account: API, subject: price } }] } }`;
    const { hub, leaf } = await startPair({ top }, { login: 'edge:p@' });
    const api = await hub.connect({ user: 'api', pass: 'p' });
    api.subscribe('price', { callback: (_, request) => void request.respond('9') });
    const atLeaf = await leaf.connect();
    expect((await eventually(() => atLeaf.request('price'))).string()).toBe('9');
  });

  it('reach as many queue groups as fit in a line, and the link stays up', async () => {
    const { hub, leaf } = await startPair();
    const [atHub, atLeaf] = [await hub.connect(), await leaf.connect()];
    const groups = Array.from({ length: 20 }, (_, index) =>
      collect(atHub, 'wide', String(index).padEnd(4000, 'q')),
    );
    await settle(atLeaf, atHub);
    atLeaf.publish('wide');
    await settle(atLeaf, atHub);
    expect(groups.flat()).toHaveLength(16);
    expect((await leafzOf(leaf)).links).toMatchObject([{ up: true, reconnects: 0 }]);
  });

  it('are dropped when too large for the other server, and the link stays up', async () => {
    const { hub, leaf } = await startPair({ top: 'max_payload: 100' });
    const [atHub, atLeaf] = [await hub.connect(), await leaf.connect()];
    const seen = collect(atHub, 'big');
    await settle(atLeaf, atHub);
    atLeaf.publish('big', Buffer.alloc(101));
    atLeaf.publish('big', 'small');
    await settle(atLeaf, atHub);
    const raw = await rawLeaf(hub);
    raw.send(`LMSG big 200000\r\n${'x'.repeat(200_000)}\r\nLMSG big 4\r\nnext\r\n`);
    await eventually(() => expect(seen).toEqual(['big small', 'big next']));
    await linksAreUp(hub, 2);
    for (const { logs } of [hub, leaf]) {
      expect(logs).toContainEqual(expect.objectContaining({ level: 'warn', subject: 'big' }));
    }
  });
});
