import { expect, test } from 'vitest';
import { SYNC_KINDS } from '../support/simulated-disk.ts';
import { simulate } from './simulation.ts';

test.each(SYNC_KINDS)(
  'the simulator notices when the sync of the %s is left out',
  async (omittedSync) => {
    let seed = 0;
    const search = async () => {
      while (++seed <= 2000) await simulate(seed, { omittedSync });
    };
    await expect(search()).rejects.toThrow(/^seed \d+/);
    // With the sync the same seed passes, so the omission is what broke it.
    await simulate(seed);
  },
  300_000,
);
