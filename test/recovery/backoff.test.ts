import { expect, onTestFinished, test, vi } from 'vitest';
import { Backoff } from '../../src/retry.ts';

test('the wait doubles up to 30 s, runs down, and starts over after a success', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => vi.useRealTimers());
  const backoff = new Backoff();
  const fail = () => {
    backoff.failed(1000);
    return backoff.waitMs / 1000;
  };
  const waits = Array.from({ length: 2000 }, fail);
  expect([...new Set(waits)]).toEqual([1, 2, 4, 8, 16, 30]);
  vi.advanceTimersByTime(29_000);
  expect(backoff.waitMs).toBe(1000);
  backoff.succeeded();
  expect([backoff.waitMs, fail()]).toEqual([0, 1]);
});
