import { jetstreamManager } from '@nats-io/jetstream';
import { describe, expect, test } from 'vitest';
import { AddManyError, openQueue, PermanentError } from '../../clients/index.ts';
import { startTestServer } from '../support/servers.ts';
import { collect, EMPTY, eventually, numbered, startQueue, watchWorker } from './queues.ts';

describe('openQueue', () => {
  test('has safe defaults', async () => {
    const manager = await jetstreamManager((await startQueue()).connection);
    expect((await manager.streams.info('work')).config).toMatchObject({
      subjects: ['jobs.work'],
      retention: 'workqueue',
      discard: 'new',
      storage: 'file',
      max_bytes: 2 ** 30,
    });
    expect((await manager.consumers.info('work', 'work')).config).toMatchObject({
      ack_policy: 'explicit',
      max_deliver: 5,
      metadata: { 'godwit.retry': '1s,10s,1m,5m', 'godwit.dead_letter': 'keep' },
    });
  });

  test('applies the options given and keeps the rest', async () => {
    const { connection, queue } = await startQueue({
      maxAttempts: 9,
      retry: ['1m30s'],
      groupBy: 'header:User',
      maxJobs: 7,
    });
    await queue.add(1);
    await openQueue(connection, 'work');
    await openQueue(connection, 'work', { rate: '5/s', deadLetter: false, maxBytes: 4096 });
    const manager = await jetstreamManager(connection);
    const { config } = await manager.consumers.info('work', 'work');
    expect(config).toMatchObject({
      max_deliver: 9,
      metadata: { 'godwit.retry': '90000ms', 'godwit.group_by': 'header:User', 'godwit.rate': '5/s' },
    });
    expect(config.metadata).not.toHaveProperty(['godwit.dead_letter']);
    expect(await manager.streams.info('work')).toMatchObject({
      config: { max_msgs: 7, max_bytes: 4096 },
      state: { messages: 1 },
    });
  });

  test('may be called by many at once, with different options', async () => {
    const connection = await (await startTestServer()).connect();
    const queues = await Promise.all(
      [{}, { maxJobs: 50 }, { maxAttempts: 2 }, {}].map((options) => openQueue(connection, 'work', options)),
    );
    await Promise.all(queues.map((queue) => queue.add(1)));
    expect(await queues[0].stats()).toMatchObject({ ready: 4 });
  });

  test('reaches a queue through a domain and an inbox prefix', async () => {
    const server = await startTestServer({ configText: 'jetstream { domain: hub }' });
    const queue = await openQueue(await server.connect({ inboxPrefix: 'mine' }), 'work', { domain: 'hub' });
    const worker = watchWorker(queue, (job) => job.headers.get('Reply-To'));
    expect(await queue.call(1, { priority: 9 })).toMatch(/^mine\./);
    await worker.close();
  });

  test('refuses what it cannot honour', async () => {
    const { connection } = await startQueue();
    await (await jetstreamManager(connection)).streams.add({ name: 'LOG', subjects: ['log.>'] });
    await expect(openQueue(connection, 'a', { maxAtempts: 1 })).rejects.toThrow(
      "Unknown option 'maxAtempts'",
    );
    await expect(openQueue(connection, 'a', { retry: ['30'] })).rejects.toThrow('retry takes');
    await expect(openQueue(connection, 'a', { maxAttempts: 0 })).rejects.toThrow('maxAttempts must');
    await expect(openQueue(connection, 'a', { stream: 'LOG', maxJobs: 1 })).rejects.toThrow(
      'setting of the stream',
    );
    await expect(openQueue(connection, 'a', { stream: 'NONE' })).rejects.toThrow('stream not found');
    await expect(openQueue(connection, 'LOG')).rejects.toThrow('no work queue');
    await expect(openQueue(connection, 'work', { selector: 'a = 1' })).rejects.toThrow(/selector/);
    const reader = await openQueue(connection, 'reader', { stream: 'LOG' });
    await expect(reader.add(1)).rejects.toThrow('more than one subject');
  });
});

describe('adding', () => {
  test('id, delay, priority and group take effect', async () => {
    const { queue } = await startQueue();
    expect(await queue.add('a1', { id: 'x', group: 'a' })).toEqual({ sequence: 1, duplicate: false });
    expect(await queue.add('again', { id: 'x' })).toEqual({ sequence: 1, duplicate: true });
    await queue.add('a2', { group: 'a', priority: 9 });
    await queue.add('urgent', { priority: 8 });
    await queue.add('later', { delay: '1h' });
    await queue.add('tomorrow', { delay: new Date(Date.now() + 86_400_000) });
    expect(await queue.stats()).toMatchObject({ ready: 2, blocked: 1, delayed: 2 });
    const worker = watchWorker(queue);
    await eventually(worker.data).toEqual(['urgent', 'a1', 'a2']);
    expect(worker.jobs[1]).toMatchObject({ id: 'x', sequence: 1, attempt: 1, subject: 'jobs.work' });
  });

  test('bad jobs are refused and nothing is stored', async () => {
    const { queue } = await startQueue({ schema: { type: 'number' } });
    await expect(queue.add('one')).rejects.toThrow('job must be number');
    await expect(queue.add(undefined)).rejects.toThrow('JSON value');
    await expect(queue.add(1, { delay: -1 })).rejects.toThrow('delay takes');
    await expect(queue.add(1, { dealy: 5 })).rejects.toThrow("'dealy'");
    await expect(queue.add(1, { id: '' })).rejects.toThrow('id must');
    await expect(queue.add(1, { priority: 10 })).rejects.toThrow('Godwit-Priority');
    await expect(queue.addMany([{ data: 1 }, { data: 'two' }])).rejects.toThrow('job must be number');
    expect(await queue.stats()).toMatchObject(EMPTY);
  });

  test('addMany keeps order, and says how far it got when the queue is full', async () => {
    const { queue } = await startQueue({ maxJobs: 700 });
    expect((await queue.addMany(numbered(600))).map((added) => added.sequence)).toEqual(
      numbered(600).map(({ data }) => data + 1),
    );
    const error = await queue.addMany(numbered(600)).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(AddManyError);
    expect(error.message).toMatch(/Added 100 of 600 jobs: maximum messages/);
    expect(error.results).toHaveLength(256);
    expect(await queue.stats()).toMatchObject({ ready: 700 });
  });

  test('says so when the queue is gone', async () => {
    const { connection, queue } = await startQueue();
    await (await jetstreamManager(connection)).streams.delete('work');
    await expect(queue.add(1)).rejects.toThrow("No stream takes 'jobs.work'");
  });
});

describe('operations', () => {
  test('cancel by id or sequence', async () => {
    const { queue } = await startQueue();
    await queue.add('a', { id: 'a', delay: '1h' });
    const { sequence } = await queue.add('b');
    expect(await queue.cancel('a')).toEqual({ cancelled: true });
    expect(await queue.cancel(sequence)).toEqual({ cancelled: true });
    expect(await queue.cancel('a')).toEqual({ cancelled: false, reason: 'not_found' });
    expect(await queue.stats()).toMatchObject(EMPTY);
  });

  test('browse pages through everything, by state, selector and mark', async () => {
    const { queue } = await startQueue();
    await queue.addMany(numbered(250).map(({ data }) => ({ data, headers: { N: String(data) } })));
    await queue.add('é', { delay: '1h', group: 'g', priority: 7 });
    const dataOf = async (options) => (await collect(queue.browse(options))).map((job) => job.data);
    expect(await dataOf({ state: 'ready' })).toEqual(numbered(250).map(({ data }) => data));
    expect(await dataOf({ selector: 'N > 247' })).toEqual([248, 249]);
    expect(await dataOf({ after: 10, limit: 2 })).toEqual([10, 11]);
    expect(await dataOf({ mark: 'm', markTtl: '1h', limit: 2 })).toEqual([0, 1]);
    expect(await dataOf({ mark: 'm', limit: 2 })).toEqual([2, 3]);
    const [delayed] = await collect(queue.browse({ state: 'delayed' }));
    expect(delayed).toMatchObject({ data: 'é', sequence: 251, group: 'g', priority: 7, attempts: 0 });
    expect(delayed.due - delayed.time).toBeCloseTo(3_600_000, -1);
    expect(delayed.headers.get('Godwit-Group')).toBe('g');
  });

  test('redrive and discard act on what is selected', async () => {
    const { queue } = await startQueue();
    await queue.addMany(numbered(6).map(({ data }) => ({ data, headers: { N: String(data) } })));
    const worker = watchWorker(queue, () => Promise.reject(new PermanentError('no')));
    await eventually(() => queue.stats()).toMatchObject({ dead: 6 });
    await worker.close();
    expect(await queue.discard({ sequences: [] })).toBe(0);
    expect(await queue.discard({ sequences: [1] })).toBe(1);
    expect(await queue.redrive({ selector: 'N = 5' })).toBe(1);
    expect(await queue.redrive({ limit: 1 })).toBe(1);
    expect(await queue.redrive()).toBe(3);
    await queue.add('later', { delay: '1h' });
    expect(await queue.redrive({ state: 'delayed' })).toBe(1);
    expect(await queue.stats()).toMatchObject({ ...EMPTY, ready: 6 });
  });
});
