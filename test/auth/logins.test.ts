import { createUser } from '@nats-io/nkeys';
import { nkeyAuthenticator } from '@nats-io/transport-node';
import { hashSync } from 'bcryptjs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { checkAccess } from '../../src/auth/check-access.ts';
import { connectLine, err, memoryHub, msg, pub } from '../connections/memory-hub.ts';
import { startTestServer } from '../support/servers.ts';

const REFUSED = err('Authorization Violation');
const HASH = hashSync('hunter2', 4);
const ann = { name: 'ann', password: 'hunter2' };

function bcryptHub() {
  const server = memoryHub({ access: { users: [{ name: 'ann', password: HASH }, { name: 'plain' }] } });
  onTestFinished(() => server.hub.close());
  return server;
}

const whenResumed = (client) => vi.waitUntil(() => !client.isPaused, { timeout: 50_000 });

test.each([
  [{ token: 'hunter2' }, { auth_token: 'hunter2' }, true],
  [{ token: 'hunter2' }, { auth_token: 'hunter22' }, false],
  [{ token: 'hunter2' }, {}, false],
  [{ users: [ann] }, { user: 'ann', pass: 'hunter2' }, true],
  [{ users: [ann] }, { user: 'ann' }, false],
  [{ users: [ann] }, { user: '__proto__', pass: 'hunter2' }, false],
  [{ users: [ann], noAuthUser: 'ann' }, {}, true],
  [{ users: [ann], noAuthUser: 'ann' }, { user: 'ann', pass: 'hunter3' }, false],
  [{ users: [{ ...ann, allowedConnectionTypes: ['WEBSOCKET'] }] }, { user: 'ann', pass: 'hunter2' }, false],
  [{ users: [{ ...ann, allowedConnectionTypes: ['WEBSOCKET'] }], noAuthUser: 'ann' }, {}, false],
])('%j lets in %j: %s', (access, fields, isAllowed) => {
  const { connect, logs } = memoryHub({ access });
  expect(connect(fields).send('PING\r\n')).toBe(isAllowed ? 'PONG\r\n' : REFUSED);
  expect(JSON.stringify(logs)).not.toContain('hunter');
});

test('WebSocket clients can have a login of their own', () => {
  const { connect } = memoryHub({ access: { token: 'tcp', websocket: { token: 'web' } } });
  const closed = ['tcp', 'web'].map(
    (token) => connect({ auth_token: token }, { kind: 'websocket' }).isClosed,
  );
  expect(closed).toEqual([true, false]);
});

test('a mapped certificate names the user, and a password is then no way in', () => {
  const { connect, hub } = memoryHub({ access: { users: [ann, { name: 'O=Acme, CN=box' }] } });
  connect({}, { tls: { peerNames: ['box.example', 'CN=box,O=Acme'] } });
  expect(hub.connection(1).details().authorized_user).toBe('O=Acme, CN=box');
  expect(connect({ user: 'ann', pass: 'hunter2' }, { tls: { peerNames: ['CN=other'] } }).read()).toBe(
    REFUSED,
  );
});

test('before login no payload is taken, and dripping does not stretch the time allowed', async () => {
  const { open, clock } = memoryHub({ access: { token: 'hunter2', timeoutMs: 1000 } });
  expect(open().send('PUB a 1000000\r\n')).toContain(REFUSED);
  const dripper = open();
  for (const letter of 'CONNECT {"') {
    expect(dripper.isClosed).toBe(false);
    dripper.send(letter);
    await clock.advance(100);
  }
  expect(dripper.read()).toBe(err('Authentication Timeout'));
});

test('while bcrypt runs, others are served and what follows CONNECT waits its turn', async () => {
  const { open, connect } = bcryptHub();
  const [right, wrong] = ['hunter2', 'hunter3'].map((pass) => {
    const client = open();
    client.read();
    expect(client.send(`${connectLine({ user: 'ann', pass })}SUB a 1\r\nPUB a 2\r\nh`)).toBe('');
    expect(client.send('i\r\n')).toBe('');
    return client;
  });
  expect(connect({ user: 'plain' }).send('PING\r\n')).toBe('PONG\r\n');
  await Promise.all([right, wrong].map(whenResumed));
  expect([right.read(), wrong.read()]).toEqual([msg('a 1', 'hi'), REFUSED]);
  expect(connect({ user: 'ann', pass: 'hunter2' }).send('PING\r\n')).toBe('PONG\r\n');
});

test('neither the hash itself nor the password of another name gets in', async () => {
  const { connect } = bcryptHub();
  const clients = [connect({ user: 'ann', pass: HASH }), connect({ user: 'bob', pass: 'hunter2' })];
  await Promise.all(clients.map(whenResumed));
  expect(clients.map((client) => client.read())).toEqual([REFUSED, REFUSED]);
});

test('only so much is held behind a password that is being checked', () => {
  const client = bcryptHub().connect({ user: 'ann', pass: 'hunter2' });
  client.send('PING\r\n');
  expect(client.send(pub('a', 'x'.repeat(300_000)))).toBe(err('Too Much Data Before Login'));
});

test('an nkey signature is good for one connection only', () => {
  const pair = createUser();
  const nkey = pair.getPublicKey();
  const { open, connect } = memoryHub({ access: { users: [{ nkey }] } });
  const client = open();
  const { nonce } = JSON.parse(client.read().slice(5));
  const sig = Buffer.from(pair.sign(Buffer.from(nonce))).toString('base64url');
  expect(client.send(`${connectLine({ nkey, sig })}PING\r\n`)).toBe('PONG\r\n');
  for (const fields of [{ nkey, sig }, { nkey, sig: 'short' }, { nkey }, { user: nkey }]) {
    expect(connect(fields).read()).toBe(REFUSED);
  }
});

test('a reload drops those who could no longer log in as they are, and a bad one changes nothing', () => {
  const names = ['kept', 'removed', 'repassworded', 'moved'];
  const { connect, reconfigure } = memoryHub({ access: { users: names.map((name) => ({ name })) } });
  const clients = names.map((user) => connect({ user }));
  expect(() => reconfigure({ users: [ann, ann] })).toThrow(/twice/);
  expect(connect({ user: 'removed' }).isClosed).toBe(false);
  reconfigure({
    users: [{ name: 'kept' }, { name: 'repassworded', password: 'new' }, { name: 'moved', account: 'A' }],
    accounts: [{ name: 'A' }],
  });
  expect(clients.map((client) => client.read())).toEqual(['', REFUSED, REFUSED, REFUSED]);
});

test.each([
  [{ token: 't', users: [ann] }, /not both/],
  [{ users: [ann], noAuthUser: 'bob' }, /not a user/],
  [{ users: [{ nkey: `U${'A'.repeat(55)}` }] }, /public key/],
  [{ users: [{ ...ann, account: 'A' }] }, /unknown account/],
  [{ users: [{ ...ann, permissions: { publish: { deny: ['a..b'] } } }] }, /not a valid subject/],
])('refuses the settings %j', (access, error) => {
  expect(() => checkAccess(access)).toThrow(error);
});

test('nats.js logs in with bcrypt and with an nkey, as a config file sets them', async () => {
  const pair = createUser();
  const users = `[{ user: ann, password: "${HASH}" }, { nkey: ${pair.getPublicKey()} }]`;
  const server = await startTestServer({ configText: `authorization { timeout: 30, users: ${users} }` });
  const byKey = await server.connect({ authenticator: nkeyAuthenticator(pair.getSeed()) });
  byKey.subscribe('ask', { callback: (_, message) => void message.respond('yes') });
  await byKey.flush();
  const byPassword = await server.connect({ user: 'ann', pass: 'hunter2' });
  expect((await byPassword.request('ask', '', { timeout: 30_000 })).string()).toBe('yes');
  await expect(server.connect({ user: 'ann', pass: 'hunter3' })).rejects.toThrow(/Authorization Violation/);
});
