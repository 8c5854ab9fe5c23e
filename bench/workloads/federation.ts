import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import type { Sample } from '../harness/row.ts';
import { expectCount } from '../harness/trial.ts';
import { LOOPBACK } from '../load/transports.ts';
import { Server } from '../servers/server.ts';
import { meter } from '../servers/usage.ts';
import { openApi, WORK_QUEUE } from './jetstream-api.ts';
import { store } from './publisher.ts';
import { ACK, awaitAcks, pullText } from './workers.ts';

const JOB_MS = 100;
const WORKERS_PER_SITE = 20;
const JOB_COUNT = 2000;
const ADDED_ROUND_TRIP_MS = 50;

/** A second Godwit, whose queue is empty and borrows from the server at this port. */
export async function startBorrowingSite(
  { trial, address }: Server,
  upstreamPort = address.port,
): Promise<Server> {
  const site = new Server(trial, 'Godwit');
  const upstreams = `\nfederation { upstreams { origin { url: "${LOOPBACK}:${upstreamPort}" } } }`;
  appendFileSync(join(site.directory, 'server.conf'), upstreams);
  const api = await openApi(await site.start());
  await api.addStream(WORK_QUEUE);
  await api.addQueue({ metadata: { 'godwit.federate': 'origin' } });
  return site;
}

/** Returns a port that leads to the server, the long way. */
async function openSlowLink({ trial, address }: Server): Promise<number> {
  const relay = (from: Socket, to: Socket) => {
    trial.defer(() => from.destroy());
    from.on('error', () => to.destroy());
    from.on('data', (chunk) => setTimeout(() => to.write(chunk), ADDED_ROUND_TRIP_MS / 2));
  };
  const listener = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: LOOPBACK, port: address.port, noDelay: true });
    relay(near, far);
    relay(far, near);
  }).listen(0, LOOPBACK);
  trial.defer(() => void listener.close());
  await once(listener, 'listening');
  return (listener.address() as AddressInfo).port;
}

/** Does one job at a time, and asks for the next as it begins one. Returns the function that starts it. */
async function openSlowWorker(site: Server, inbox: string, onDone: () => void): Promise<() => void> {
  const connection = await site.subscriber(inbox);
  const pull = () => void connection.send(pullText(inbox, 1));
  let finished = Promise.resolve();
  connection.scanner.onMessage = (message) => {
    if (!message.findReply()) throw new Error(`unexpected message: ${message.body().trim()}`);
    const reply = message.bytes.toString('utf8', message.replyStart, message.replyEnd);
    finished = finished.then(async () => {
      pull();
      await site.trial.sleep(JOB_MS / 1000);
      connection.send(`PUB ${reply}${ACK}`);
      onDone();
    });
  };
  return pull;
}

export async function drainBacklog(server: Server, isHelped: boolean): Promise<Sample> {
  const { trial } = server;
  const count = trial.scaled(JOB_COUNT);
  const api = await openApi(server);
  await api.addStream(WORK_QUEUE);
  await store(server, count);
  await api.addQueue();
  const sites = isHelped ? [server, await startBorrowingSite(server, await openSlowLink(server))] : [server];
  let doneCount = 0;
  let onAllDone = () => {};
  const starts: (() => void)[] = [];
  for (const site of sites) {
    for (let index = 0; index < WORKERS_PER_SITE; index++)
      starts.push(
        await openSlowWorker(site, `_INBOX.worker${index}`, () => ++doneCount === count && onAllDone()),
      );
  }
  const { values } = await meter(server.pid, async () => {
    const allDone = new Promise<void>((resolve) => {
      onAllDone = resolve;
    });
    for (const start of starts) start();
    await trial.watch(allDone, () => `${doneCount} of ${count} jobs are done`);
    await awaitAcks(server, api, 0);
    return count;
  });
  expectCount('jobs left over', (await api.streamState()).messages, 0);
  expectCount('jobs done', doneCount, count);
  return { values };
}
