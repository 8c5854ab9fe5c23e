import { type Row, rate } from '../harness/row.ts';
import { WORK_QUEUE } from '../workloads/jetstream-api.ts';
import {
  type Backlog,
  delayedAtRest,
  delayedOnTime,
  deliveryCost,
  FOR_A_DAY,
  groupedAndRanked,
} from '../workloads/queues.ts';
import { pullAndAck } from '../workloads/streams.ts';
import { on, onGodwit, type Workload } from './sides.ts';

const GROUPED = groupedAndRanked(100_000);
const plainQueue: Workload = (server) => pullAndAck(server, WORK_QUEUE);

function backlogRow(name: string, state: string, backlog: Backlog): Row {
  return {
    name: `backlog-${name}`,
    title: `cost per delivery as the backlog grows, ${state}`,
    figures: [{ name: 'time per delivery', unit: 'µs', target: { atMost: 1.5 } }],
    sides: [
      onGodwit('1,000,000 waiting', (server) => deliveryCost(server, backlog, 1_000_000)),
      onGodwit('100,000 waiting', (server) => deliveryCost(server, backlog, 100_000)),
    ],
  };
}

export const queueRows: Row[] = [
  {
    name: 'groups',
    title: 'pull and ack with 100,000 groups and mixed priorities',
    figures: [rate({ atLeast: 0.6 })],
    sides: [
      onGodwit('groups', (server) => pullAndAck(server, WORK_QUEUE, GROUPED)),
      onGodwit('plain queue', plainQueue),
    ],
  },
  backlogRow('mixed', 'with groups and priorities', { waiting: GROUPED, deliverable: GROUPED }),
  backlogRow('blocked', 'blocked in one group', {
    waiting: { headers: ['Godwit-Group: stuck'] },
    holdFirst: true,
  }),
  backlogRow('delayed', 'delayed', { waiting: FOR_A_DAY }),
  backlogRow('unmatched', 'not matching the selector', {
    waiting: { headers: ['Region: west'] },
    deliverable: { headers: ['Region: east'] },
    metadata: { 'godwit.selector': "Region = 'east'" },
  }),
  {
    name: 'delayed-at-rest',
    title: 'a million delayed messages, waiting',
    figures: [
      { name: 'memory for each', unit: 'bytes', target: { atMost: 100 } },
      { name: 'CPU while they wait', unit: '%', target: { atMost: 0.5 } },
    ],
    sides: [on('Godwit', (server) => delayedAtRest(server, 1_000_000))],
    rounds: 1,
  },
  {
    name: 'delayed-on-time',
    title: 'a million delayed messages, coming due',
    figures: [
      { name: 'delivered early', unit: '', target: { atMost: 0 } },
      { name: 'latest', unit: 'ms' },
    ],
    sides: [on('Godwit', (server) => delayedOnTime(server, 1_000_000))],
    rounds: 1,
  },
];

export const regressionRows: Row[] = [
  {
    name: 'plain-queue',
    title: 'a queue that uses no queue feature, against an earlier build',
    figures: [rate({ atLeast: 1 })],
    sides: [on('Godwit', plainQueue), on('earlier Godwit', plainQueue)],
  },
];
