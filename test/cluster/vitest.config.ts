import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/cluster/**/*.test.ts'],
    globalSetup: ['test/cluster/support/sandbox.ts'],
    // Clusters share one network namespace, and its addresses and ports.
    fileParallelism: false,
    reporters: ['verbose'],
    testTimeout: 360_000,
    hookTimeout: 240_000,
    expect: { poll: { timeout: 90_000, interval: 100 } },
  },
});
