import { type Row, rate } from '../harness/row.ts';
import { drainBacklog, startBorrowingSite } from '../workloads/federation.ts';
import { WORK_QUEUE } from '../workloads/jetstream-api.ts';
import { pullAndAck } from '../workloads/streams.ts';
import { onGodwit } from './sides.ts';

export const federationRows: Row[] = [
  {
    name: 'borrowed',
    title: 'pull and ack through a second site, on loopback',
    figures: [rate({ atLeast: 0.5 })],
    sides: [
      onGodwit('borrowed', (server) => pullAndAck(server, WORK_QUEUE, undefined, startBorrowingSite)),
      onGodwit('local', (server) => pullAndAck(server, WORK_QUEUE)),
    ],
  },
  {
    name: 'two-sites',
    title: 'a backlog of 100 ms jobs, with as many workers again 50 ms away',
    figures: [rate({ atLeast: 1.8 })],
    sides: [
      onGodwit('two sites', (server) => drainBacklog(server, true)),
      onGodwit('one site', (server) => drainBacklog(server, false)),
    ],
  },
];
