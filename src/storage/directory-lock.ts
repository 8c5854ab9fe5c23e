import { randomBytes } from 'node:crypto';
import { readFileSync, readlinkSync, utimesSync } from 'node:fs';
import { readdir, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import { hasCode } from './disk.ts';

const HEARTBEAT_MS = 1000;
const SILENCE_MS = 5000;
/** For this long after a heartbeat, nobody can have taken the store. */
const SURELY_HELD_MS = SILENCE_MS / 2;

const checksByDirectory = new Map<string, () => void>();

/** All of a claim is in its name: it appears at once, and needs no room on a full disk. */
const CLAIM_NAME = /^lock-(\d+)-(\d+)-(\d+)-(\d+)-[0-9a-f]+$/;

function orEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return '';
  }
}

/** Names the set of processes that this one can see: one boot of one machine or container. */
function processSpace(): string {
  const boot = orEmpty(() => readFileSync('/proc/sys/kernel/random/boot_id', 'latin1'));
  return String(crc32(boot + orEmpty(() => readlinkSync('/proc/self/ns/pid')) + hostname()));
}

/** Tells a process from a later one with its id. '0' where the system does not say. */
function startOf(processId: number): string {
  const status = orEmpty(() => readFileSync(`/proc/${processId}/stat`, 'latin1'));
  const fields = status.slice(status.lastIndexOf(')') + 2).split(' ');
  return fields[0] === 'Z' ? 'ended' : (fields[19] ?? '0');
}

function exists(processId: number): boolean {
  try {
    return process.kill(processId, 0);
  } catch (error) {
    return hasCode(error, 'EPERM');
  }
}

async function keepsBeating(path: string): Promise<boolean> {
  const lastBeatMs = async (): Promise<number> => (await stat(path).catch(() => undefined))?.mtimeMs ?? 0;
  const firstMs = await lastBeatMs();
  const waitMs = Math.min(firstMs + SILENCE_MS - Date.now(), SILENCE_MS);
  for (let waitedMs = 0; waitedMs < waitMs; waitedMs += HEARTBEAT_MS / 4) {
    await sleep(HEARTBEAT_MS / 4);
    const beatMs = await lastBeatMs();
    if (beatMs !== firstMs) return beatMs !== 0;
  }
  return false;
}

async function isHeld(path: string, claim: RegExpExecArray, inode: string): Promise<boolean> {
  const [, processId, start, space, claimedInode] = claim;
  if (space !== processSpace()) return keepsBeating(path);
  // A claim on another inode came along with a copy of the directory.
  if (claimedInode !== inode || !exists(Number(processId))) return false;
  const currentStart = startOf(Number(processId));
  return currentStart === '0' ? keepsBeating(path) : currentStart === start;
}

/** Throws if this process was paused for so long that another has taken the directory that it locked. */
export function checkStillHeld(directory: string): void {
  checksByDirectory.get(directory)?.();
}

/**
 * Node has no `flock`. Each contender leaves a claim and then looks for others, so of two that race at
 * least one sees the other. An owner that this process cannot see is known by its heartbeat.
 */
export async function lockDirectory(directory: string): Promise<() => Promise<void>> {
  const inode = String((await stat(directory, { bigint: true })).ino);
  const nonce = randomBytes(4).toString('hex');
  const ownName = ['lock', process.pid, startOf(process.pid), processSpace(), inode, nonce].join('-');
  const ownPath = join(directory, ownName);
  await writeFile(ownPath, '', { flag: 'wx' });
  let lastBeatMs = Date.now();
  const beat = (): void => {
    const now = new Date();
    utimes(ownPath, now, now).then(
      () => (lastBeatMs = now.getTime()),
      () => {},
    );
  };
  const check = (): void => {
    if (Math.abs(Date.now() - lastBeatMs) < SURELY_HELD_MS) return;
    const now = new Date();
    try {
      utimesSync(ownPath, now, now);
      lastBeatMs = now.getTime();
    } catch (error) {
      if (hasCode(error, 'ENOENT'))
        throw new Error(`the lock on ${directory} is gone: another server may have taken the store`);
    }
  };
  const key = resolve(directory);
  const heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
  const unlock = (): Promise<void> => {
    clearInterval(heartbeat);
    if (checksByDirectory.get(key) === check) checksByDirectory.delete(key);
    return rm(ownPath, { force: true });
  };
  try {
    for (const name of await readdir(directory)) {
      const claim = CLAIM_NAME.exec(name);
      if (!claim || name === ownName) continue;
      if (await isHeld(join(directory, name), claim, inode)) {
        throw new Error(`the store in ${directory} is in use by another server (process ${claim[1]})`);
      }
      await rm(join(directory, name), { force: true });
    }
  } catch (error) {
    await unlock();
    throw error;
  }
  checksByDirectory.set(key, check);
  return unlock;
}
