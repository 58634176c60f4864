import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Registry } from 'prom-client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Reloader } from '../../src/config/reload.ts';
import { TICK_MS } from '../../src/durations.ts';
import { beatAfter } from '../../src/heartbeat.ts';
import { processMetrics } from '../../src/telemetry/metrics.ts';
import { sumMetric } from '../support/metrics.ts';
import { configFileFor } from '../support/proxy.ts';

vi.mock('../../src/heartbeat.ts', async (original) => ({ ...(await original()), beatAfter: vi.fn() }));

test('a file that has long been unchanged is loaded again when it is rewritten in place, at the same size', async () => {
  const config = configFileFor([{ url: 'https://127.0.0.1:1' }]);
  const file = join(dirname(config), 'named');
  writeFileSync(file, 'old');
  const reloader = await Reloader.open(config, (_config, read) => read(file, 'a named file'));
  onTestFinished(() => reloader.stop());
  let polls = 0;
  vi.mocked(beatAfter).mockImplementation(async () => {
    if (++polls === 50) writeFileSync(file, 'new');
  });
  const loaded = await new Promise((apply, failed) => reloader.follow({ apply, failed }));
  expect(loaded).toBe('new');
});

test('a stall shows in the gauges of event loop lag', async () => {
  const registry = new Registry();
  processMetrics(registry);
  const lag = async () => sumMetric(await registry.metrics(), 'nodejs_eventloop_lag_max_seconds');
  await expect.poll(lag).toBeGreaterThan(0);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, TICK_MS + 110);
  await expect.poll(lag).toBeGreaterThan(0.1);
});
