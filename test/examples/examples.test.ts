import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

// The examples import the built package, as a user's program would. They must also exit by themselves.
async function linesOf(...args: string[]) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('VITEST')));
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    env: { ...env, NO_COLOR: '1' },
    timeout: 50_000,
  });
  return stdout.trim().split('\n');
}

test('competing consumers share the backlog', async () => {
  const counts = (await linesOf('examples/competing-consumers.js')).map((line) => Number(line.split(' ')[2]));
  expect(counts).toHaveLength(3);
  expect(counts[0] + counts[1] + counts[2]).toBe(60);
  expect(Math.min(...counts)).toBeGreaterThan(0);
});

test('request-reply', async () => {
  expect(await linesOf('examples/request-reply.js')).toEqual([
    expect.stringMatching(/^plain, too early: no responders/),
    'plain: hello, world',
    'queued, asked before any worker ran: 11',
    'worker: too heavy to post',
    'queued, refused: too heavy to post',
  ]);
});

test('the order pipeline', async () => {
  const lines = await linesOf('examples/order-pipeline.js');
  expect(lines.filter((line) => line.startsWith('shipped'))).toEqual(
    ['D1', 'A1', 'A2', 'C1'].map((order) => `shipped ${order}`),
  );
  expect(lines).toEqual(
    expect.arrayContaining([
      'A1 sent twice is a duplicate: true',
      'B1 cancelled in its grace period: true',
      'A1 failed: the bank timed out',
      expect.stringMatching(/^dead letter C1: .*card declined/),
      'redrove 1 once the card was fixed',
    ]),
  );
});

test('ride events reach three services', async () => {
  expect((await linesOf('examples/ride-events.js')).sort()).toEqual([
    'analytics: r1 requested > accepted > completed',
    'analytics: r2 requested > accepted > completed',
    'notifications: r1 was accepted',
    'notifications: r2 was accepted',
    'pricing: r1 costs 11',
    'pricing: r2 costs 25',
  ]);
});

test('the vitest suite passes on the embedded server', async () => {
  const lines = await linesOf('node_modules/vitest/vitest.mjs', 'run', '--root', 'examples/vitest');
  expect(lines.join('\n')).toMatch(/Tests\s+3 passed \(3\)/);
});

test('two federated sites share one backlog', async () => {
  const [west, east] = (await linesOf('examples/federated-sites.js')).map((line) =>
    Number(line.split(' ')[2]),
  );
  expect(west + east).toBe(80);
  expect(Math.min(west, east)).toBeGreaterThan(0);
});
