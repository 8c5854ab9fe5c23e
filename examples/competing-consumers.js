// Three workers share one backlog. Each pulls only what it can run, so the slow one takes less.
// Run: node examples/competing-consumers.js
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@nats-io/transport-node';
import { startServer } from 'godwit';
import { openQueue } from 'godwit/client';

const server = await startServer({ port: 0 });
const connection = await connect({ servers: server.url });
const reports = await openQueue(connection, 'reports');

await reports.addMany(Array.from({ length: 60 }, (_, index) => ({ data: { report: index + 1 } })));

const counts = { quick: 0, steady: 0, slow: 0 };
const workers = Object.entries({ quick: 5, steady: 15, slow: 60 }).map(([name, workMs]) =>
  reports.work(
    async () => {
      await sleep(workMs);
      counts[name]++;
    },
    { concurrency: 2 },
  ),
);

while ((await reports.stats()).ready > 0) await sleep(50);
// Closing waits for the jobs that are running.
await Promise.all(workers.map((worker) => worker.close()));
for (const [name, count] of Object.entries(counts)) console.log(`${name} did ${count} jobs`);

await connection.close();
await server.close();
