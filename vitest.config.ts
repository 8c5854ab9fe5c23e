import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

// Generous, since these only bound a hang: no test asserts on speed.
const timeouts = { testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    // Many tests wait on other processes, so two cores are worth two workers.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    projects: [
      { test: { name: 'quick', include: ['test/**/*.test.ts'], exclude: ['test/full/**'], ...timeouts } },
      { test: { name: 'full', include: ['test/full/**/*.test.ts'], ...timeouts } },
      {
        test: {
          name: 'uws',
          include: ['test/websocket/**/*.test.ts'],
          env: { TEST_WEBSOCKET_ENGINE: 'uws' },
          ...timeouts,
        },
      },
    ],
  },
});
