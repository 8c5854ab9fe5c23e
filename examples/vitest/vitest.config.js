export default {
  test: {
    testTimeout: 30_000,
    hookTimeout: 30_000,
    // Needed only inside Godwit's own repository, where the package is not under node_modules.
    server: { deps: { external: [/\/dist\//] } },
  },
};
