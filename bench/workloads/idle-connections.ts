import type { Sample } from '../harness/row.ts';
import type { Server } from '../servers/server.ts';
import { MIB, residentBytes } from '../servers/usage.ts';

const OPENED_AT_ONCE = 100;

/** Resident MiB with the connections open, and KiB of growth for each. */
export async function idleConnections(server: Server, fullCount: number): Promise<Sample> {
  const { trial, pid } = server;
  const count = trial.scaled(fullCount);
  const before = residentBytes(pid);
  for (let opened = 0; opened < count; opened += OPENED_AT_ONCE) {
    await Promise.all(
      Array.from({ length: Math.min(OPENED_AT_ONCE, count - opened) }, () => server.connect()),
    );
  }
  await trial.sleep(trial.settings.seconds * 2);
  const after = residentBytes(pid);
  return { values: [after / MIB, (after - before) / count / 1024] };
}
