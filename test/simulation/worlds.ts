import { randomFrom } from './time.ts';

const WORLD_MS = 300_000;
export const TROUBLES = ['refusing', 'withdrawn', 'unreachable', 'silent', 'erroring'];

/** Every habit answers within the webhooks' timeout, so none of them may open a rule. */
function anyHabit(random, timeoutMs) {
  const work = random.among(300, 300, timeoutMs / 5, timeoutMs * 0.8);
  return random.among(
    { name: 'fast', latency: [1, 30] },
    { name: 'slow', latency: [timeoutMs * 0.4, timeoutMs * 0.95] },
    { name: 'pausing', latency: [1, 30], pauseMs: timeoutMs * 0.9 },
    { name: 'shedding', latency: [work, work], workers: 2 },
    { name: 'odd', latency: [1, 300], garbles: random.chance(0.5), rejectsProbes: random.chance(0.5) },
  );
}

/** Stretches that do not touch, with time between them for the last one's effects to end. */
function stretches(random, gapMs, longestMs, kinds) {
  const found = [];
  for (let from = gapMs + random.between(0, 60_000); from < WORLD_MS; ) {
    const until = from + random.between(100, random.among(longestMs / 10, longestMs));
    found.push({ kind: random.among(...kinds), from, until });
    from = until + gapMs + random.between(0, 60_000);
  }
  return found;
}

/** An engine of one to three replicas, what befalls it and the proxy, and the traffic. */
export function worldOf(seed) {
  const random = randomFrom(seed);
  const timeoutMs = random.among(3000, 10_000, 10_000, 30_000);
  const outages = () => stretches(random, 3 * timeoutMs + 5000, 3 * timeoutMs + 15_000, TROUBLES);
  const coldStart = random.chance(0.3) ? [{ kind: 'refusing', from: 0, until: 4000 }] : [];
  const shared = outages();
  const habit = anyHabit(random, timeoutMs);
  const replicas = Array.from({ length: random.among(1, 1, 2, 3) }, () => ({
    habit: random.chance(0.7) || habit.rejectsProbes ? habit : { ...anyHabit(random, timeoutMs), rejectsProbes: false },
    troubles: [...coldStart, ...(random.chance(0.7) ? shared : outages())],
  }));
  return {
    seed,
    lengthMs: WORLD_MS,
    timeoutMs,
    replicas,
    canary: random.chance(0.2),
    perSecond: random.among(0.2, 2, 8, 20, 60),
    leaseShare: random.among(0.1, 0.1, 1),
    proxyTroubles: random.chance(0.4) ? stretches(random, 10_000, 25_000, ['paused', 'out of descriptors']) : [],
  };
}
