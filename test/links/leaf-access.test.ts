import { createUser } from '@nats-io/nkeys';
import { hashSync } from 'bcryptjs';
import { describe, expect, it } from 'vitest';
import { createAuthority } from '../support/certificates.ts';
import { openRaw } from '../support/servers.ts';
import {
  collect,
  eventually,
  hears,
  interestAt,
  leafzOf,
  linksAreUp,
  problemAt,
  rawLeaf,
  settle,
  startHub,
  startLeaf,
  startPair,
} from './linked.ts';

const ACCOUNTS =
  'accounts { A { users: [{ user: a, password: p }] }, B { users: [{ user: b, password: p }] } }';
const userWith = (permissions: string) =>
  `authorization { users: [{ user: local, password: p }, { user: edge, password: p, permissions { ${permissions} } }] }`;

describe('logging in as a leaf', () => {
  it('binds one account at each end', async () => {
    const { hub, leaf } = await startPair(
      { top: ACCOUNTS, block: 'authorization { users: [{ user: edge, password: "p@ss", account: B }] }' },
      { top: ACCOUNTS, login: 'edge:p%40ss@', remote: 'account: A' },
    );
    const [hubA, hubB, leafA, leafB] = await Promise.all(
      [hub, leaf].flatMap((server) => ['a', 'b'].map((user) => server.connect({ user, pass: 'p' }))),
    );
    const seen = [hubA, hubB, leafB].map((client) => collect(client, 'news'));
    await Promise.all([hubA.flush(), leafB.flush(), settle(leafA, hubB)]);
    leafA.publish('news', 'x');
    await settle(leafA, hubB);
    await Promise.all([hubA.flush(), leafB.flush()]);
    expect(seen).toEqual([[], ['news x'], []]);
    await problemAt(await startLeaf(hub, { login: 'a:p@' }), /Authorization Violation/);
  });

  const key = createUser();
  const seed = Buffer.from(key.getSeed()).toString();
  const otherSeed = Buffer.from(createUser().getSeed()).toString();
  it.each([
    ['a token', { top: 'authorization { token: secret }' }, { login: 'secret@' }, { login: 'wrong@' }],
    ['a password', { top: ACCOUNTS }, { login: 'a:p@' }, {}],
    [
      'bcrypt',
      { block: `authorization { user: u, password: "${hashSync('p', 4)}" }` },
      { login: 'u:p@' },
      { login: 'u:q@' },
    ],
    [
      'an nkey',
      { block: `authorization { nkey: ${key.getPublicKey()} }` },
      { remote: `nkey: ${seed}` },
      { remote: `nkey: ${otherSeed}` },
    ],
    [
      'allowed_connection_types',
      {
        top: `authorization { users: [{ user: l, password: p, allowed_connection_types: [LEAFNODE] }, { user: c, password: p, allowed_connection_types: [STANDARD] }] }`,
      },
      { login: 'l:p@' },
      { login: 'c:p@' },
    ],
  ])('checks %s', async (_, hubOptions, right, wrong) => {
    const { hub } = await startPair(hubOptions, right);
    await problemAt(await startLeaf(hub, wrong), /Authorization Violation/);
    expect((await leafzOf(hub)).leafnodes).toBe(1);
  });

  it.each([
    ['LS+ >\r\n', 'Authorization Violation'],
    ['LMSG a 1\r\nx\r\n', 'Authorization Violation'],
    ['CONNECT {"lang":"go"}\r\n', 'attempted to connect to leaf node port'],
    ['CONNECT {\r\n', 'Invalid Handshake'],
    ['CONNECT {"deny_pub":["a..b"]}\r\n', 'Invalid Permissions'],
    ['CONNECT {}\r\nCONNECT {}\r\n', 'Unknown Protocol Operation'],
    ['CONNECT {}\r\nLS+ a q\r\n', 'Invalid Subscription'],
    ['CONNECT {}\r\nHMSG a 5 2\r\nxx\r\n', 'Invalid Message'],
    ['CONNECT {}\r\nLS+ a\r\nLS+ b\r\nLS+ c\r\n', 'maximum subscriptions exceeded'],
    ['', 'Authentication Timeout'],
  ])('answers %j with an error', async (input, error) => {
    const hub = await startHub({
      top: 'max_subscriptions: 2',
      block: `authorization { timeout: ${input ? 30 : 0.05} }`,
    });
    const raw = await openRaw(hub.leafPort);
    raw.send(input);
    expect(await raw.closed()).toContain(`-ERR '${error}'`);
  });
});

describe('TLS on a leaf link', () => {
  it.each(['', 'handshake_first: true'])('verifies both ends and maps the user, with %j', async (first) => {
    const authority = createAuthority();
    const hub = await startHub({
      top: ACCOUNTS,
      block: `${authority.tlsBlock(`verify_and_map: true\n${first}`)} authorization { users: [{ user: "edge@example.com", account: B }] }`,
    });
    const leaf = await startLeaf(hub, {
      remote: authority.tlsBlock(first, authority.issue('edge', 'edge@example.com')),
    });
    const [atHub, atLeaf] = [await hub.connect({ user: 'b', pass: 'p' }), await leaf.connect()];
    await settle(atLeaf, atHub);
    await problemAt(await startLeaf(hub, { remote: authority.tlsBlock(first) }), /Authorization Violation/);
    await problemAt(
      await startLeaf(hub, { remote: createAuthority('Other').tlsBlock(first) }),
      /certificate/,
    );
    expect((await leafzOf(hub)).leafs).toMatchObject([{ account: 'B' }]);
  });

  it('needs no certificate at the leaf, and never falls back to the clear', async () => {
    const authority = createAuthority();
    const remote = `tls { ca_file: '${authority.caFile}', timeout: 30 }`;
    await startPair({ block: authority.tlsBlock() }, { remote });
    await problemAt(await startLeaf(await startHub(), { remote }), /does not offer TLS/);
  });
});

describe('permissions on a leaf link', () => {
  const SUBJECTS = ['up.open', 'up.secret', 'down.open', 'down.secret'];

  /** Which of the subjects cross, towards the hub and towards the leaf. */
  async function crossings(atHub, atLeaf) {
    const crossed: string[][] = [];
    const seen = [atHub, atLeaf].map((client) => collect(client, '*.*'));
    for (const [side, [from, to]] of [
      [atLeaf, atHub],
      [atHub, atLeaf],
    ].entries()) {
      await settle(from, to);
      for (const subject of SUBJECTS) from.publish(subject, `from${side}`);
      await settle(from, to);
      crossed.push(SUBJECTS.filter((subject) => seen[side].includes(`${subject} from${side}`)));
    }
    return crossed;
  }

  it('follow deny_imports and deny_exports', async () => {
    const { hub, leaf } = await startPair(
      {},
      { remote: 'deny_imports: ["up.>", down.secret], deny_exports: "*.secret"' },
    );
    expect(await crossings(await hub.connect(), await leaf.connect())).toEqual([
      ['up.open', 'down.open'],
      ['down.open'],
    ]);
  });

  it("follow the user's permissions at the hub", async () => {
    const rules = (side) => `{ allow: ["${side}.>", "mark.*", "_INBOX.>"], deny: "*.secret" }`;
    const top = userWith(`publish ${rules('up')}, subscribe ${rules('down')}`);
    const { hub, leaf } = await startPair({ top }, { login: 'edge:p@' });
    const atHub = await hub.connect({ user: 'local', pass: 'p' });
    atHub.subscribe('private');
    expect(await crossings(atHub, await leaf.connect())).toEqual([['up.open'], ['down.open']]);
    expect(await interestAt(leaf)).not.toContain('private');
  });

  it('hold against a leaf that ignores them', async () => {
    const hub = await startHub({ top: userWith('publish: "up.>", subscribe: ["down.>", "work q"]') });
    const atHub = await hub.connect({ user: 'local', pass: 'p' });
    const seen = collect(atHub, '*.in');
    await atHub.flush();
    const raw = await rawLeaf(hub, { user: 'edge', pass: 'p' });
    raw.send('LS+ >\r\nLS+ work q 1\r\nLS+ work other 1\r\nLMSG down.in 0\r\n\r\nLMSG up.in 0\r\n\r\n');
    await raw.flush();
    for (const subject of ['up.out', 'down.out', 'work']) atHub.publish(subject);
    await atHub.flush();
    expect(seen).toEqual(['up.in ']);
    expect(await raw.flush()).toBe('LMSG down.out 0\r\n\r\nLMSG work | q 0\r\n\r\n');
  });

  it('let a user with allow_responses answer, and no more', async () => {
    const { hub, leaf } = await startPair({ top: userWith('allow_responses: true') }, { login: 'edge:p@' });
    const [atHub, atLeaf] = [await hub.connect({ user: 'local', pass: 'p' }), await leaf.connect()];
    const seen = collect(atHub, 'news');
    await hears(leaf, 'news');
    atLeaf.publish('news');
    await settle(atHub, atLeaf);
    expect(seen).toEqual([]);
    await linksAreUp(hub);
    await eventually(() => expect(hub.logs).toContainEqual(expect.objectContaining({ subject: 'news' })));
  });
});
