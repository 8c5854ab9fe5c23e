import { expect, test } from 'vitest';
import { withPolling } from '../../src/support/polling-clock.ts';
import { memoryHub } from './memory-hub.ts';

test('polls until the latest time asked for, with one callback at a time', () => {
  let nowMs = 0;
  const deferred = [];
  const clock = withPolling({ monotonicMs: () => nowMs, defer: (callback) => deferred.push(callback) });
  clock.stayAwake(3);
  clock.stayAwake(1);
  expect(deferred).toHaveLength(1);
  while (deferred.length > 0 && nowMs < 10) {
    nowMs++;
    deferred.pop()();
  }
  expect(nowMs).toBe(3);
  clock.stayAwake(1);
  expect(deferred).toHaveLength(1);
});

test('only rapid traffic keeps the thread awake', async () => {
  const { clock, connect } = memoryHub();
  const client = connect();
  const hints = [];
  await clock.advance(1);
  clock.stayAwake = (durationMs) => hints.push(durationMs);
  const pingEvery = async (intervalMs) => {
    for (let count = 0; count < 5; count++) {
      await clock.advance(intervalMs);
      client.send('PING\r\n');
    }
  };
  await pingEvery(1);
  expect(hints).toEqual([]);
  await pingEvery(0.1);
  expect(hints).toEqual([0.1, 0.1, 0.1, 0.1, 0.1]);
});
