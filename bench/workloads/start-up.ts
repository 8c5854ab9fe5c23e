import { execFile } from 'node:child_process';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import type { Sample } from '../harness/row.ts';
import type { Trial } from '../harness/trial.ts';
import { godwitMain } from '../servers/programs.ts';
import { Server } from '../servers/server.ts';

const EMBEDDED_SCRIPT = fileURLToPath(new URL('embedded-start.mjs', import.meta.url));

/** Milliseconds from starting the process to its first PONG. */
export async function commandStart(trial: Trial): Promise<Sample> {
  const server = new Server(trial, 'Godwit');
  const startMs = performance.now();
  await (await server.start()).connect();
  return { values: [performance.now() - startMs] };
}

/** In a new process each time, since a second call would find its code compiled. */
export async function embeddedStart(trial: Trial): Promise<Sample> {
  const index = new URL('../index.js', pathToFileURL(godwitMain()));
  const words = [EMBEDDED_SCRIPT, index.href, trial.makeDirectory()];
  const { stdout } = await promisify(execFile)(process.execPath, words, { timeout: 30_000 });
  return { values: [Number(/elapsed (\S+)/.exec(stdout)?.[1])] };
}
