// What a process uses, read from outside it, so that every server is measured in the same way.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Sample } from '../harness/row.ts';

export const MIB = 1024 * 1024;
const CLOCK_TICKS_PER_SECOND = 100;

/** User and system time, of all threads. */
export function cpuSeconds(pid: number): number {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [user, system] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12);
  return (Number(user) + Number(system)) / CLOCK_TICKS_PER_SECOND;
}

export function residentBytes(pid: number): number {
  return Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) * 1024;
}

export function openFileCount(pid: number): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}

export function diskBytes(directory: string): number {
  const blocksOf = (name: string) => statSync(join(directory, name), { throwIfNoEntry: false })?.blocks ?? 0;
  const names = readdirSync(directory, { recursive: true, encoding: 'utf8' });
  return names.reduce((sum, name) => sum + blocksOf(name) * 512, 0);
}

/** Runs work that returns how many messages it moved. The sample's one value is their rate. */
export async function meter(pid: number, work: () => Promise<number>): Promise<Required<Sample>> {
  const serverBefore = cpuSeconds(pid);
  const generatorBefore = process.cpuUsage();
  const startMs = performance.now();
  const messageCount = await work();
  const seconds = (performance.now() - startMs) / 1000;
  const { user, system } = process.cpuUsage(generatorBefore);
  const serverSeconds = cpuSeconds(pid) - serverBefore;
  if (messageCount === 0) throw new Error('nothing arrived in the measured time; raise --seconds');
  const cpu = {
    serverMicrosecondsPerMessage: (serverSeconds * 1e6) / messageCount,
    serverShare: serverSeconds / seconds,
    generatorShare: (user + system) / 1e6 / seconds,
  };
  return { values: [messageCount / seconds], cpu };
}
