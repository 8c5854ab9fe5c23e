// npm run sim -- [--crashes 10000] [--from 1] [--omit-sync KIND], or --seed N to replay one with a trace.
import { parseArgs } from 'node:util';
import type { SyncKind } from '../support/simulated-disk.ts';
import { addCounts, CRASHES_PER_SEED, simulate } from './simulation.ts';

const { values } = parseArgs({
  options: {
    crashes: { type: 'string', default: '10000' },
    from: { type: 'string', default: '1' },
    seed: { type: 'string' },
    'omit-sync': { type: 'string' },
  },
});
const omittedSync = values['omit-sync'] as SyncKind | undefined;
const trace = values.seed ? console.log : undefined;
const firstSeed = Number(values.seed ?? values.from);
const seedCount = values.seed ? 1 : Math.ceil(Number(values.crashes) / CRASHES_PER_SEED);
if (!Number.isInteger(firstSeed) || !(seedCount > 0))
  throw new Error('--seed, --from and --crashes take whole numbers');

const startMs = performance.now();
const totals = { seeds: 0, 'failed seeds': 0 };
for (let seed = firstSeed; seed < firstSeed + seedCount && totals['failed seeds'] < 10; seed++) {
  try {
    addCounts(totals, await simulate(seed, { omittedSync, trace }));
  } catch (error) {
    totals['failed seeds']++;
    console.error(trace ? error : error.message);
  }
  if (++totals.seeds % 1000 === 0) console.log(`${totals.seeds} of ${seedCount} seeds`);
}
console.table(totals);
console.log(`${Math.round((performance.now() - startMs) / 1000)} s`);
process.exitCode = totals['failed seeds'] > 0 ? 1 : 0;
