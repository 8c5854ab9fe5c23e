import { expect, onTestFinished } from 'vitest';
import { openQueue, type QueueOptions } from '../../clients/index.ts';
import { startTestServer } from '../support/servers.ts';

export async function startQueue(options: QueueOptions = {}) {
  const server = await startTestServer();
  const connection = await server.connect();
  return { server, connection, queue: await openQueue(connection, 'work', options) };
}

export const eventually = (read) => expect.poll(read, { timeout: 30_000, interval: 10 });

export const EMPTY = { delayed: 0, blocked: 0, ready: 0, inFlight: 0, retrying: 0, dead: 0 };

export const numbered = (count: number) => Array.from({ length: count }, (_, data) => ({ data }));

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** A worker that records its jobs and its errors. */
export function watchWorker(queue, handler = (_job): unknown => undefined, options = {}) {
  const jobs = [];
  const errors = [];
  const record = (job) => {
    jobs.push(job);
    return handler(job);
  };
  const worker = queue.work(record, { onError: (error) => errors.push(error), ...options });
  return { jobs, errors, close: () => worker.close(), data: () => jobs.map((job) => job.data) };
}

/** Holds handlers until it is opened, or the test ends. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  onTestFinished(open);
  return { open, wait: () => opened };
}
