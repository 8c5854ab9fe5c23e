// Jobs from end to end through each product's own client library, with producer and worker in this process.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { jetstream } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import type { Sample } from '../harness/row.ts';
import type { Trial } from '../harness/trial.ts';
import { BODY_BYTES } from '../load/frames.ts';
import { LOOPBACK } from '../load/transports.ts';
import { Window } from '../load/window.ts';
import { startRedis } from '../servers/redis.ts';
import { type Server, versionsSeen } from '../servers/server.ts';
import { openApi, QUEUE, STREAM, WORK_QUEUE } from './jetstream-api.ts';
import { JOB_SUBJECT } from './publisher.ts';
import { steadyRate } from './steady-rate.ts';

const JOBS_IN_FLIGHT = 1000;
const WORKER_CONCURRENCY = 100;
const JOB = { text: 'x'.repeat(BODY_BYTES - '{"text":""}'.length) };

/** A job has arrived once the server has confirmed that it is done. */
function openJobWindow(trial: Trial, add: () => Promise<unknown>) {
  const fail = (error: Error) => trial.fail(error);
  const window = new Window(trial, JOBS_IN_FLIGHT, (count) => {
    for (let index = 0; index < count; index++) add().catch(fail);
  });
  return { window, fail, complete: () => window.advance(window.arrived + 1) };
}

export async function natsJsJobs(server: Server, noAsyncTraces = false): Promise<Sample> {
  const { trial } = server;
  const api = await openApi(server);
  await api.addStream(WORK_QUEUE);
  await api.addQueue({ max_ack_pending: WORKER_CONCURRENCY });
  const openClient = async () => {
    const connection = await connect({
      servers: `${LOOPBACK}:${server.address.port}`,
      reconnect: false,
      noAsyncTraces,
    });
    trial.defer(() => connection.close());
    return jetstream(connection);
  };
  const producer = await openClient();
  const { window, fail, complete } = openJobWindow(trial, () =>
    producer.publish(JOB_SUBJECT, JSON.stringify(JOB)),
  );
  const consumer = await (await openClient()).consumers.get(STREAM, QUEUE);
  const messages = await consumer.consume({
    max_messages: WORKER_CONCURRENCY,
    callback: (message) => {
      message.json();
      message.ackAck().then(complete).catch(fail);
    },
  });
  trial.defer(() => messages.stop());
  return steadyRate(server, window);
}

/** BullMQ is no dependency of this project, so it comes from a folder where it has been installed. */
function loadBullMq() {
  const directory = process.env.BULLMQ_DIRECTORY;
  if (!directory || !existsSync(resolve(directory, 'node_modules/bullmq'))) {
    throw new Error(
      'Run npm install bullmq ioredis in a folder outside this project, and set BULLMQ_DIRECTORY to it.',
    );
  }
  const require = createRequire(resolve(directory, 'package.json'));
  versionsSeen.set('BullMQ', require('./node_modules/bullmq/package.json').version);
  return require('bullmq');
}

export async function bullMqJobs(trial: Trial): Promise<Sample> {
  const { Queue, Worker } = loadBullMq();
  const { pid, port } = await startRedis(trial);
  const connection = { host: LOOPBACK, port };
  const queue = new Queue(QUEUE, { connection, defaultJobOptions: { removeOnComplete: true } });
  const worker = new Worker(QUEUE, async () => {}, { connection, concurrency: WORKER_CONCURRENCY });
  trial.defer(() => Promise.allSettled([worker.close(true), queue.disconnect()]));
  const { window, fail, complete } = openJobWindow(trial, () => queue.add('job', JOB));
  queue.on('error', fail);
  worker.on('error', fail).on('completed', complete);
  await worker.waitUntilReady();
  return steadyRate({ trial, pid }, window);
}
