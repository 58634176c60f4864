import { OUTCOMES } from '../../src/proxy/metrics.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import type { Blackstart } from '../support/rig.ts';
import { expectNone, expectThat } from './checks.ts';
import type { Seen } from './client.ts';

export function auditVerdicts(seen: Seen[], delivered: Set<string>, stalledMs: number): void {
  expectNone(
    'every request got one valid answer',
    seen.filter(({ outcome }) => !outcome),
  );
  // If the whole machine stood still, this process did too.
  expectNone(
    'every answer came before its timeout',
    seen.filter(({ ms, timeoutSeconds }) => ms > timeoutSeconds * 1000 + stalledMs),
  );
  const admitted = seen.filter(({ allowed }) => allowed);
  const byEngine = ({ uid, word, outcome }: Seen): boolean =>
    outcome === 'passed' && word === 'allow' && delivered.has(uid);
  const unchecked = admitted.filter((each) => !byEngine(each));
  const strict = unchecked.filter(({ policy }) => policy === 'fail');
  expectNone(
    "no tenant's request was admitted without the engine",
    strict.filter(({ namespace }) => namespace === 'shop'),
  );
  expectNone(
    'no request that reached the engine opened a rule, but for slow Leases',
    strict.filter(({ uid, lease, message }) => delivered.has(uid) && !(lease && message.includes('is slower than'))),
  );
  const unanswered = /is unavailable|is slower than|timed out|connection|cut short|HTTP 429/;
  expectNone(
    'no denial was overturned',
    unchecked.filter(({ word, message }) => ['deny', 'garble'].includes(word) && !unanswered.test(message)),
  );
  const causes = ['is unavailable', 'is slower than', 'timed out', 'not a valid review', 'policy says no'];
  expectNone(
    'the run met every kind of trouble',
    causes.filter((cause) => !seen.some(({ message }) => message.includes(cause))),
  );
}

export async function auditRecords(seen: Seen[], proxy: Blackstart, log: () => string): Promise<void> {
  const having = (outcome: string): string[] =>
    seen
      .filter((each) => each.outcome === outcome)
      .map(({ uid }) => uid)
      .sort();
  for (const outcome of OUTCOMES) {
    const counted = await proxy.metric('blackstart_requests_total', { outcome });
    expectThat(`the counter of ${outcome}, ${counted}, is what the client saw`, counted === having(outcome).length);
  }
  expectThat(
    'the fail-open counter agrees',
    (await proxy.metric('blackstart_fail_open_total')) === having('failed_open').length,
  );
  proxy.child.kill('SIGTERM');
  await waitFor('the log to end', () => proxy.child.stdout?.readableEnded);
  const lines = log()
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  for (const outcome of ['failed_open', 'failed_closed']) {
    const logged = lines.filter((line) => line.outcome === outcome).map(({ uid }) => uid);
    expectThat(`the log has one line for each ${outcome} request`, logged.sort().join() === having(outcome).join());
  }
}
