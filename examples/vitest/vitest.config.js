// Its presence keeps vitest from picking up the configuration of the project above.
export default { test: { testTimeout: 30_000, hookTimeout: 30_000 } };
