import { expectCount } from '../harness/trial.ts';
import type { Connection } from '../load/connection.ts';
import { publishText } from '../load/frames.ts';
import type { Scanner } from '../load/scanner.ts';
import type { Server } from '../servers/server.ts';
import { type JetStreamApi, QUEUE, STREAM } from './jetstream-api.ts';

const WORKER_COUNT = 4;
const BATCH = 250;
export const ACK = Buffer.from(' 4\r\n+ACK\r\n');

export function pullText(inbox: string, batch: number, queue = QUEUE): string {
  const subject = `$JS.API.CONSUMER.MSG.NEXT.${STREAM}.${queue}`;
  return publishText({ subject, reply: inbox, body: `{"batch":${batch}}`, bodyBytes: 0 });
}

/**
 * Opens the workers, which each keep up to two pulls open and ack every message. The function returned
 * takes exactly `count` messages, and resolves with that count once the server has applied every ack.
 */
export async function openWorkers(server: Server, api: JetStreamApi, inspect?: (message: Scanner) => void) {
  const { trial } = server;
  let unrequested = 0;
  let missing = 0;
  let onAllArrived = () => {};

  const pullFor = (connection: Connection, inbox: string) => {
    let requested = 0;
    connection.scanner.onMessage = (message) => {
      connection.answer(ACK);
      inspect?.(message);
      if (--missing === 0) onAllArrived();
    };
    return () => {
      while (unrequested > 0 && requested - connection.scanner.messageCount <= BATCH) {
        const batch = Math.min(BATCH, unrequested);
        unrequested -= batch;
        requested += batch;
        connection.send(pullText(inbox, batch));
      }
    };
  };
  const workers: Connection[] = [];
  for (let index = 0; index < WORKER_COUNT; index++) {
    const inbox = `_INBOX.worker${index}`;
    const connection = await server.subscriber(inbox);
    connection.onRead = pullFor(connection, inbox);
    workers.push(connection);
  }

  const atStart = await api.queueInfo();
  let expectedDeliveries = atStart.delivered.consumer_seq;
  return async (count: number): Promise<number> => {
    unrequested = missing = count;
    expectedDeliveries += count;
    const arrived = new Promise<void>((resolve) => {
      onAllArrived = resolve;
    });
    for (const worker of workers) worker.onRead?.();
    await trial.watch(arrived, () => `${count - missing} of ${count} deliveries arrived`);
    const info = await awaitAcks(server, api, atStart.num_ack_pending);
    expectCount('deliveries made', info.delivered.consumer_seq, expectedDeliveries);
    return count;
  };
}

/** A server may queue acks and apply them later, and that work belongs in the measured time. */
export async function awaitAcks({ trial }: Server, api: JetStreamApi, leasesKept: number) {
  let info = await api.queueInfo();
  const poll = async () => {
    while (info.num_ack_pending > leasesKept) {
      await trial.sleep(0.002);
      info = await api.queueInfo();
    }
    return info;
  };
  return trial.watch(poll(), () => `${info.num_ack_pending} deliveries are not acked`);
}
