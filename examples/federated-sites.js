// Two sites that borrow from each other. East has a backlog, and west's idle workers help with it.
// Run: node examples/federated-sites.js
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@nats-io/transport-node';
import { startServer } from 'godwit';
import { openQueue } from 'godwit/client';

const directory = mkdtempSync(join(tmpdir(), 'godwit-sites-'));

async function startSite(name, port, other, otherPort) {
  const config = join(directory, `${name}.conf`);
  writeFileSync(config, `federation { upstreams { ${other} { url: "nats://127.0.0.1:${otherPort}" } } }`);
  const server = await startServer({ port, config });
  const connection = await connect({ servers: server.url });
  const queue = await openQueue(connection, 'renders', { federate: other });
  return { name, server, connection, queue, doneCount: 0 };
}

// Each site names the other, so one port must be known beforehand.
const placeholder = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
await once(placeholder, 'listening');
const westPort = placeholder.address().port;
const east = await startSite('east', 0, 'west', westPort);
await once(placeholder.close(), 'close');
const west = await startSite('west', westPort, 'east', east.server.port);

await east.queue.addMany(Array.from({ length: 80 }, (_, frame) => ({ data: { frame } })));
const workers = [east, west].map((site) =>
  site.queue.work(
    async () => {
      await sleep(50);
      site.doneCount++;
    },
    { concurrency: 2 },
  ),
);

while (east.doneCount + west.doneCount < 80) await sleep(50);
await Promise.all(workers.map((worker) => worker.close()));
for (const { name, doneCount, connection, server } of [west, east]) {
  console.log(`${name} did ${doneCount} of east's jobs`);
  await connection.close();
  await server.close();
}
rmSync(directory, { recursive: true });
