import { Histogram, Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { BOUNDS, Durations } from '../../src/telemetry/durations.ts';

test("durations are exposed exactly as prom-client's own histogram would be", async () => {
  const [ours, theirs] = [new Registry(), new Registry()];
  const tally = new Durations(ours, 'took_seconds', 'How long.').series({ engine: 'a' });
  const options = { name: 'took_seconds', help: 'How long.', labelNames: ['engine'], buckets: BOUNDS };
  const histogram = new Histogram({ ...options, registers: [theirs] });
  for (const seconds of [0, 0.0001, 0.00011, 0.5, 0.5, 30, 31]) {
    tally.observe(seconds);
    histogram.observe({ engine: 'a' }, seconds);
  }
  expect(await ours.metrics()).toBe(await theirs.metrics());
});
