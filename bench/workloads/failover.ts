import { startPostgres } from '../../test/support/postgres.ts';
import type { Sample } from '../harness/row.ts';
import { expectCount, type Trial } from '../harness/trial.ts';
import { freePort } from '../servers/free-port.ts';
import { Server } from '../servers/server.ts';
import { type JetStreamApi, openApi } from './jetstream-api.ts';
import { ID_HEADER, JOB_SUBJECT, openPublisher, store } from './publisher.ts';
import { steadyRate } from './steady-rate.ts';

const STORED_BEFORE = 100_000;
const REPLICAS = 3;

/** A leader with one stream, and a standby, on a PostgreSQL of their own. */
async function startPair(trial: Trial) {
  const postgres = await startPostgres();
  trial.defer(() => postgres.stop());
  const leader = await new Server(trial, 'Godwit', { journalUrl: postgres.url }).start();
  const standby = new Server(trial, 'Godwit', { journalUrl: postgres.url });
  const promoted = standby.start();
  await standby.logged(/is a standby/);
  const api = await openApi(leader);
  await api.addStream();
  return { leader, promoted, api };
}

/** From the signal to the leader until the standby has confirmed a publish. */
export async function timeToService(trial: Trial, signal: NodeJS.Signals): Promise<Sample> {
  const { leader, promoted } = await startPair(trial);
  const count = await store(leader, trial.scaled(STORED_BEFORE));
  const startMs = performance.now();
  void leader.crash(signal);
  const api = await openApi(await promoted);
  await api.request(JOB_SUBJECT, {});
  const elapsedMs = performance.now() - startMs;
  expectCount('stored messages', (await api.streamState()).messages, count + 1);
  return { values: [elapsedMs] };
}

/** The work is spread over several processes, so one's CPU use would mislead. */
async function publishSteadily(server: Server, api: JetStreamApi): Promise<Sample> {
  const window = await openPublisher(server, { headers: [ID_HEADER] });
  const { values } = await steadyRate(server, window);
  expectCount('stored messages', (await api.streamState()).messages, window.sent);
  return { values };
}

export async function publishThroughPostgres(trial: Trial): Promise<Sample> {
  const { leader, api } = await startPair(trial);
  return publishSteadily(leader, api);
}

/** Publishes go to the stream's leader, which spares nats-server a hop. */
export async function publishToReplicas(trial: Trial): Promise<Sample> {
  const routePorts: number[] = [];
  while (routePorts.length < REPLICAS) routePorts.push(await freePort());
  const servers = await Promise.all(
    routePorts.map((_, index) =>
      new Server(trial, 'nats-server', { cluster: { routePorts, index } }).start(),
    ),
  );
  await servers[0].logged(/metadata leader/);
  const api = await openApi(servers[0]);
  let refusal = '';
  const create = async (): Promise<number> => {
    for (;;) {
      try {
        // A cluster that has only just formed may drop the request without an answer.
        const reply = await Promise.race([api.addStream({ num_replicas: REPLICAS }), trial.sleep(2)]);
        if (reply) return Number(reply.cluster.leader.at(-1));
      } catch (error) {
        // The cluster has a leader a moment before it knows all its peers.
        refusal = (error as Error).message;
        await trial.sleep(0.25);
      }
    }
  };
  return publishSteadily(servers[await trial.watch(create(), () => refusal)], api);
}
