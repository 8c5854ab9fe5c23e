import { expect, test } from 'vitest';
import { memoryHub, msg, pub } from '../connections/memory-hub.ts';

function clientWith(mappings) {
  const settings = Object.entries(mappings).map(([source, weights]) => ({
    source,
    destinations: Object.entries(weights).map(([subject, weight]) => ({ subject, weight })),
  }));
  const client = memoryHub({ access: { accounts: [{ name: '$G', mappings: settings }] } }).connect();
  client.send('SUB > 1\r\n');
  return client;
}

const tenthsOf = (subject, text) => Math.round((text.split(`MSG ${subject} `).length - 1) / 200);

test('maps once, keeps the reply, and prefers a literal source', () => {
  const client = clientWith({ 'a.*': { 'b.$1': 100 }, 'a.x': { exact: 100 }, 'b.*': { c: 100 } });
  expect(client.send(pub('a.y r', 'hi') + pub('a.x') + pub('z'))).toBe(
    msg('b.y 1 r', 'hi') + msg('exact 1') + msg('z 1'),
  );
});

test('splits by weight, and leaves the rest on the source', () => {
  const text = clientWith({ a: { b: 50, c: 20 } }).send(pub('a').repeat(2000));
  expect(['a', 'b', 'c'].map((subject) => tenthsOf(subject, text))).toEqual([3, 5, 2]);
});

test('drops the rest when the source has a weight of its own', () => {
  expect(tenthsOf('a', clientWith({ a: { a: 40 } }).send(pub('a').repeat(2000)))).toBe(4);
});

test('refuses weights over 100', () => {
  expect(() => clientWith({ a: { b: 60, c: 50 } })).toThrow(/between 0 and 100/);
});
