import type { Sample } from '../harness/row.ts';
import type { Window } from '../load/window.ts';
import type { Server } from '../servers/server.ts';
import { meter } from '../servers/usage.ts';

/** Warms up, counts arrivals for the measured time, and then waits for every message still in flight. */
export async function steadyRate(
  { trial, pid }: Pick<Server, 'trial' | 'pid'>,
  window: Window,
  copies = 1,
): Promise<Sample> {
  const drained = window.run(Number.POSITIVE_INFINITY);
  await trial.sleep(trial.warmUpSeconds);
  const sample = await meter(pid, async () => {
    const before = window.arrived;
    await trial.sleep(trial.settings.seconds);
    return (window.arrived - before) * copies;
  });
  window.stop();
  await drained;
  return sample;
}
