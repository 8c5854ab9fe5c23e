import type { Row } from '../harness/row.ts';
import { serial } from '../load/frames.ts';
import { publishSubscribe, requestReply, SUBJECT, type Traffic } from '../workloads/core.ts';
import { WORK_QUEUE } from '../workloads/jetstream-api.ts';
import { publishToStreams, pullAndAck } from '../workloads/streams.ts';
import { race } from './sides.ts';

const FAN_OUT: Traffic = { subscribers: Array(10).fill([SUBJECT]) };
const QUEUE_GROUP: Traffic = { subscribers: Array(4).fill([`${SUBJECT} workers`]), shared: true };
const WILDCARDS: Traffic = {
  subjects: { template: 'orders.###.######', fields: [(index) => index % 1000, serial], count: 200_000 },
  subscribers: [Array.from({ length: 1000 }, (_, index) => `orders.${String(index).padStart(3, '0')}.*`)],
};

export const mainRows: Row[] = [
  race('pubsub', 'one publisher, one subscriber', 2, publishSubscribe),
  race('fan-out', 'fan-out to 10', 2, (server) => publishSubscribe(server, FAN_OUT)),
  race('queue-group', 'queue group of 4', 2, (server) => publishSubscribe(server, QUEUE_GROUP)),
  race('wildcards', '200,000 subjects, 1,000 wildcard subscriptions', 2, (server) =>
    publishSubscribe(server, WILDCARDS),
  ),
  race('request', 'request-reply, 1,000 in flight, unique inboxes', 1.5, (server) =>
    requestReply(server, 1000),
  ),
  race('request-serial', 'request-reply, one at a time', 0.9, (server) => requestReply(server, 1)),
  race('publish', 'publish with ids, 2,000 in flight, only Godwit synced', 2, (server) =>
    publishToStreams(server, 2000),
  ),
  race('publish-serial', 'publish one at a time, both synced', 1, (server) => publishToStreams(server, 1), {
    syncAlways: true,
  }),
  race('pull', 'pull and ack, 4 workers', 2.5, pullAndAck),
  race('work-queue', 'pull and ack on a work-queue stream', 2.5, (server) => pullAndAck(server, WORK_QUEUE)),
];
