import type { Trial } from '../harness/trial.ts';
import { LOOPBACK } from '../load/transports.ts';
import { Child } from './child.ts';
import { freePort } from './free-port.ts';
import { versionsSeen } from './server.ts';

/** Syncs before every reply, as Godwit does. */
export async function startRedis(trial: Trial): Promise<{ pid: number; port: number }> {
  const port = await freePort();
  const settings = {
    bind: LOOPBACK,
    port,
    dir: trial.makeDirectory(),
    appendonly: 'yes',
    appendfsync: 'always',
    save: '',
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const child = new Child(trial, {
    command: [process.env.REDIS_SERVER ?? 'redis-server', ...flags],
    readyText: 'Ready to accept connections',
    advice: 'Put redis-server on PATH, or set REDIS_SERVER.',
  });
  await child.ready;
  versionsSeen.set('Redis', /version=([\d.]+)/.exec(child.log)?.[1] ?? 'of unknown version');
  return { pid: child.pid, port };
}
