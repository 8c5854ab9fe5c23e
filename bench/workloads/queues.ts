import type { Sample } from '../harness/row.ts';
import { expectCount } from '../harness/trial.ts';
import { BODY_BYTES } from '../load/frames.ts';
import { Window } from '../load/window.ts';
import type { Server } from '../servers/server.ts';
import { cpuSeconds, meter, residentBytes } from '../servers/usage.ts';
import { openApi, WORK_QUEUE } from './jetstream-api.ts';
import { type Messages, store } from './publisher.ts';
import { openWorkers, pullText } from './workers.ts';

const WARM_UP_DELIVERIES = 20_000;
const MEASURED_DELIVERIES = 50_000;
/** Long enough for the writing and the garbage that filling left behind. */
const SETTLE_SECONDS = 15;
const IDLE_SECONDS = 10;
const SHORT_DELAY_MS = 500;

export const FOR_A_DAY: Messages = { headers: ['Godwit-Delay: 24h'] };

/** The priority is a hash of the index, so that each group holds a mix. */
export function groupedAndRanked(groupCount: number): Messages {
  return {
    headers: ['Godwit-Group: customer-#######', 'Godwit-Priority: #'],
    fields: [(index) => index % groupCount, (index) => (Math.imul(index, 0x9e3779b1) >>> 16) % 10],
  };
}

export interface Backlog {
  waiting: Messages;
  /** What is stored behind the waiting messages, to be delivered. */
  deliverable?: Messages;
  metadata?: Record<string, string>;
  /** Leases the first message and never acks it, which blocks its group. */
  holdFirst?: boolean;
}

/** Microseconds per delivery, for the same number of deliveries whatever the backlog. */
export async function deliveryCost(server: Server, backlog: Backlog, waitingCount: number): Promise<Sample> {
  const { trial, pid } = server;
  const api = await openApi(server);
  await api.addStream(WORK_QUEUE);
  await api.addQueue({ metadata: backlog.metadata });
  await store(server, trial.scaled(waitingCount), backlog.waiting);
  if (backlog.holdFirst) {
    const holder = await server.subscriber('_INBOX.holder');
    const window = new Window(trial, 1, () => holder.send(pullText('_INBOX.holder', 1)));
    holder.onRead = () => window.advance(holder.scanner.messageCount);
    await window.run(1);
  }
  const [warmUpCount, count] = [trial.scaled(WARM_UP_DELIVERIES), trial.scaled(MEASURED_DELIVERIES)];
  await store(server, warmUpCount + count, backlog.deliverable);
  const take = await openWorkers(server, api);
  await take(warmUpCount);
  const { values, cpu } = await meter(pid, () => take(count));
  return { values: [1e6 / values[0]], cpu };
}

/** Bytes of resident growth for each delayed message, and the percentage of a core used while they wait. */
export async function delayedAtRest(server: Server, fullCount: number): Promise<Sample> {
  const { trial, pid } = server;
  const count = trial.scaled(fullCount);
  const rest = (seconds: number) => trial.sleep(trial.scaled(seconds));
  const api = await openApi(server);
  await api.addStream(WORK_QUEUE);
  await api.addQueue();
  const worker = await server.subscriber('_INBOX.worker');
  worker.send(pullText('_INBOX.worker', 1));

  // The first messages also pay for compiled code and for buffers of a fixed size.
  await store(server, Math.ceil(count / 5), FOR_A_DAY);
  await rest(SETTLE_SECONDS);
  const bytesBefore = residentBytes(pid);
  await store(server, count, FOR_A_DAY);
  await rest(SETTLE_SECONDS);
  const bytesEach = (residentBytes(pid) - bytesBefore) / count;

  const cpuBefore = cpuSeconds(pid);
  await rest(IDLE_SECONDS);
  const idlePercent = ((cpuSeconds(pid) - cpuBefore) / trial.scaled(IDLE_SECONDS)) * 100;
  expectCount('deliveries a day early', worker.scanner.messageCount, 0);
  return { values: [bytesEach, idlePercent] };
}

/** How many messages arrive before their delay is over, and how late the latest is, in milliseconds. */
export async function delayedOnTime(server: Server, fullCount: number): Promise<Sample> {
  const count = server.trial.scaled(fullCount);
  const api = await openApi(server);
  await api.addStream(WORK_QUEUE);
  await api.addQueue();
  const startMs = Date.now();
  const elapsedMs = () => Date.now() - startMs;
  const stamp = '########';
  let earlyCount = 0;
  let latestMs = 0;
  const take = await openWorkers(server, api, ({ bytes, bodyEnd }) => {
    const sentMs = Number(bytes.toString('latin1', bodyEnd - stamp.length, bodyEnd));
    const lateMs = elapsedMs() - sentMs - SHORT_DELAY_MS;
    if (lateMs < 0) earlyCount++;
    latestMs = Math.max(latestMs, lateMs);
  });
  const headers = [`Godwit-Delay: ${SHORT_DELAY_MS}ms`];
  const messages = { headers, body: stamp.padStart(BODY_BYTES, 'x'), fields: [elapsedMs] };
  await Promise.all([take(count), store(server, count, messages)]);
  return { values: [earlyCount, latestMs] };
}
