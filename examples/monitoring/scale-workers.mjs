// Runs one worker process for every 100 messages that a queue has ready, in flight or retrying, up to 8.
//   node scale-workers.mjs http://127.0.0.1:8222 JOBS workers node my-worker.js
// A worker should finish its message and exit on SIGTERM.
import { spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';

const MESSAGES_PER_WORKER = 100;
const MAX_WORKERS = 8;
const INTERVAL_MS = 2000;

const [monitoringUrl, stream, queue, program, ...programArguments] = process.argv.slice(2);
if (!program) {
  console.error('usage: scale-workers.mjs MONITORING_URL STREAM QUEUE COMMAND...');
  process.exit(2);
}

// Blocked messages wait for their group and delayed ones for their time: no new worker could take either.
// Retrying ones count: what a dead worker held shows as retrying, and waits for the next worker.
async function readDepth() {
  const response = await fetch(`${monitoringUrl}/metrics`, { signal: AbortSignal.timeout(INTERVAL_MS) });
  if (!response.ok) throw new Error(`/metrics answered ${response.status}`);
  return (await response.text())
    .split('\n')
    .filter(
      (line) => line.startsWith('godwit_queue_messages{') && /state="(ready|in_flight|retrying)"/.test(line),
    )
    .filter((line) => line.includes(`stream="${stream}",queue="${queue}"`))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

const workers = new Set();

function scaleTo(wanted) {
  while (workers.size < wanted) {
    const worker = spawn(program, programArguments, { stdio: 'inherit' });
    workers.add(worker.on('exit', () => workers.delete(worker)));
  }
  // One at a time, so that a short lull does not stop them all.
  if (workers.size > wanted) [...workers][0].kill();
}

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, () => {
    for (const worker of workers) worker.kill();
    process.exit(0);
  });
}

while (true) {
  try {
    const depth = await readDepth();
    scaleTo(Math.min(Math.ceil(depth / MESSAGES_PER_WORKER), MAX_WORKERS));
    console.log(`depth ${depth}, workers ${workers.size}`);
  } catch (error) {
    console.error(`Keeping ${workers.size} workers: ${error.message}`);
  }
  await sleep(INTERVAL_MS);
}
