import { type Row, rate } from '../harness/row.ts';
import { publishThroughPostgres, publishToReplicas, timeToService } from '../workloads/failover.ts';

function takeOver(name: string, title: string, signal: NodeJS.Signals, atMost: number): Row {
  return {
    name,
    title,
    figures: [{ name: 'time', unit: 'ms', target: { atMost } }],
    sides: [{ label: 'Godwit', run: (trial) => timeToService(trial, signal) }],
  };
}

export const failoverRows: Row[] = [
  takeOver('failover-kill', "from the leader's kill -9 to a confirmed publish", 'SIGKILL', 5000),
  takeOver('failover-stop', "from the leader's clean stop to a confirmed publish", 'SIGTERM', 500),
  {
    name: 'failover-publish',
    title: 'pipelined publishes with a standby on PostgreSQL, against a stream with three replicas',
    figures: [rate({ atLeast: 1 })],
    sides: [
      { label: 'Godwit', run: publishThroughPostgres },
      { label: 'nats-server', run: publishToReplicas },
    ],
  },
];
