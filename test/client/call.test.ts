import { headers } from '@nats-io/nats-core';
import { expect, test } from 'vitest';
import { PermanentError } from '../../clients/index.ts';
import { collect, eventually, numbered, startQueue, watchWorker } from './queues.ts';

test('calls wait for a worker, outlive retries, and each gets its own result', async () => {
  const { queue } = await startQueue({ retry: [1] });
  const results = Promise.all(numbered(20).map(({ data }) => queue.call(data)));
  await eventually(() => queue.stats()).toMatchObject({ ready: 20 });
  watchWorker(
    queue,
    ({ data, attempt }) => (attempt === 1 && data % 2 ? Promise.reject(new Error()) : data * 2),
    { concurrency: 5 },
  );
  expect(await results).toEqual(numbered(20).map(({ data }) => data * 2));
});

test('the caller learns of a failure that is final', async () => {
  const { queue } = await startQueue({ retry: [1], maxAttempts: 2 });
  const outcomes = {
    nothing: () => undefined,
    permanent: () => Promise.reject(new PermanentError('never')),
    flaky: ({ attempt }) => Promise.reject(new Error(`attempt ${attempt}`)),
    huge: () => 'x'.repeat(2 ** 21),
  };
  watchWorker(queue, (job) => outcomes[job.data](job));
  expect(await queue.call('nothing')).toBeUndefined();
  await expect(queue.call('permanent')).rejects.toMatchObject({ kind: 'failed', message: 'never' });
  await expect(queue.call('flaky')).rejects.toMatchObject({ kind: 'failed', message: 'attempt 2' });
  await expect(queue.call('huge')).rejects.toThrow('The result cannot be sent');
});

test('a call that times out leaves its job, which can be cancelled', async () => {
  const { queue } = await startQueue();
  const error = await queue.call('x', { timeout: 1 }).catch((thrown) => thrown);
  expect(error.kind).toBe('timeout');
  expect(await queue.cancel(error.sequence)).toEqual({ cancelled: true });
});

test('a call ends when its connection closes', async () => {
  const { connection, queue } = await startQueue();
  const outcome = queue.call('x', { timeout: '1h' }).catch(String);
  await eventually(() => queue.stats()).toMatchObject({ ready: 1 });
  await connection.close();
  expect(await outcome).toMatch('closed');
});

test('plain headers make a call, but cannot aim the reply at the API', async () => {
  const { connection, queue } = await startQueue();
  const replies = collect(connection.subscribe('replies', { max: 1 }));
  watchWorker(queue, ({ data }) => (data === 1 ? undefined : { data }));
  await queue.add(1, { headers: { 'Reply-To': '$JS.API.STREAM.DELETE.work' } });
  const plain = headers();
  plain.set('Reply-To', 'replies');
  plain.set('Correlation-Id', 'c7');
  await connection.request('jobs.work', '2', { headers: plain, timeout: 30_000 });
  const [reply] = await replies;
  expect([reply.json(), reply.headers.get('Correlation-Id')]).toEqual([{ data: 2 }, 'c7']);
  await eventually(() => queue.stats()).toMatchObject({ inFlight: 0 });
});
