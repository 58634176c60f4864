import { Registry } from 'prom-client';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { FailOpenCounter } from '../../src/telemetry/fail-open-counter.ts';
import { sumMetric } from '../support/metrics.ts';
import { startPair } from '../support/proxy.ts';
import { systemPod } from '../support/reviews.ts';

const NAME = 'blackstart_fail_open_total';
const labels = { engine: 'policy', rule: 'shop', reason: 'cold' };

function counting(count) {
  const registry = new Registry();
  const counter = new FailOpenCounter(registry);
  counter.add(labels, count);
  const scrape = async (address = 'a', periodic = true) => {
    counter.noteScrape({ address, periodic });
    return sumMetric(await registry.metrics(), NAME);
  };
  return { counter, scrape };
}

test('Prometheus gets a zero from a real proxy before its count, and curl gets the count at once', async () => {
  const { proxy } = await startPair({ running: false });
  await proxy.send(systemPod());
  const get = (path, headers) => fetch(`http://127.0.0.1:${proxy.adminPort}${path}`, { headers });
  const read = async (headers) => sumMetric(await (await get('/metrics', headers)).text(), NAME);
  const unscraped = async () => (await (await get('/fail-opens')).json()).unscraped;
  const prometheus = { 'X-Prometheus-Scrape-Timeout-Seconds': '10' };
  expect(await read(prometheus)).toBe(0);
  expect(await unscraped()).toMatchObject([{ reason: 'cold', count: 1 }]);
  expect([await read(), await read(prometheus)]).toEqual([1, 1]);
  expect(await unscraped()).toEqual([]);
});

test('each of a pair gets the zero, and one that comes later gets none, which it would take for a reset', async () => {
  const { scrape } = counting(5);
  const seen = [];
  for (const address of ['a', 'b', 'a', 'b', 'c']) seen.push(await scrape(address));
  expect(seen).toEqual([0, 0, 5, 5, 5]);
});

test('a series that is made later gets its own zero', async () => {
  const { counter, scrape } = counting(5);
  await scrape();
  counter.add({ ...labels, rule: 'allow/a' }, 2);
  expect([await scrape(), await scrape()]).toEqual([5, 7]);
});

test('what is passed on is not exported here too, and what was scraped stays', async () => {
  const { counter, scrape } = counting(5);
  await scrape('a', false);
  counter.add(labels, 2);
  expect(counter.unscraped).toEqual([{ ...labels, count: 2 }]);
  counter.dropUnscraped();
  expect(await scrape('a', false)).toBe(5);
});

describe('the next scrape', () => {
  test.each([
    ['is not expected if there has been none', [], 0, undefined],
    ['may come at any time after the first', [0], 20, 0],
    ['comes after the interval', [0, 30], 40, 60],
    ['comes after the same interval when a scraper is back from a night', [0, 30, 9000], 9001, 9030],
    ['is no longer expected once it is overdue', [0, 30], 63, undefined],
  ])('%s', async (_name, seconds, now, due) => {
    onTestFinished(() => vi.useRealTimers());
    const { counter, scrape } = counting(0);
    for (const second of seconds) {
      vi.setSystemTime(second * 1000);
      await scrape();
    }
    vi.setSystemTime(now * 1000);
    expect(counter.nextScrapeAt).toBe(due === undefined ? undefined : due * 1000);
  });
});
