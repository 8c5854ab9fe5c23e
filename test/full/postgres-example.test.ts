import { expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../support/postgres.ts';
import { startProgram } from '../support/programs.ts';

test('a deposit that is attempted three times is made once', async () => {
  const database = await startPostgres();
  onTestFinished(database.stop);
  const example = startProgram(process.execPath, ['examples/once-postgres.js'], {
    env: { ...process.env, DATABASE_URL: database.url },
  });
  onTestFinished(async () => void (await example.stop()));
  await example.exited;
  expect(example.output().trim().split('\n')).toEqual([
    'attempt 1: failed before the commit',
    'attempt 2: failed after the commit, before the ack',
    'attempt 3: already deposited',
    'balance: 100',
  ]);
  expect(await example.exited).toBe(0);
});
