import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { issueLeaf } from '../../src/certificates/issue.ts';
import { OUTCOMES } from '../../src/proxy/metrics.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { kill } from '../support/processes.ts';
import { podOfSize } from '../support/reviews.ts';
import { type Blackstart, type Engine, HOSTS, type Rig } from '../support/rig.ts';
import { expectNone, expectThat } from './checks.ts';
import { Client, type Request, type Seen } from './client.ts';

const PER_SECOND = 200;

const mostly = <Value>(usual: Value, ...others: Value[]): fc.Arbitrary<Value> =>
  fc.oneof({ weight: 3, arbitrary: fc.constant(usual) }, { weight: 1, arbitrary: fc.constantFrom(...others) });

const anyRequest = fc.record<Request>({
  word: mostly('allow', 'deny', 'deny', 'deny', 'garble', 'reset', 'rubbish', 'hang'),
  namespace: fc.constantFrom('shop', 'kube-system'),
  lease: mostly(false, true),
  policy: mostly('fail', 'ignore'),
  object: mostly(podOfSize(7000), podOfSize(1200), podOfSize(100_000)),
  timeoutSeconds: fc.constantFrom(4, 6),
});

interface Stage {
  rig: Rig;
  proxy: Blackstart;
  config: object;
  engine: Engine;
  journal: string;
}

const engineIs = ({ proxy }: Stage, state: string): Promise<boolean> =>
  waitFor(`the engine to be ${state}`, async () => (await proxy.status()).engines[0]?.state === state);

async function reloading({ proxy }: Stage, result: string, change: () => void): Promise<void> {
  const reloads = (): Promise<number> => proxy.metric('blackstart_config_reloads_total', { result });
  const before = await reloads();
  change();
  await waitFor(`a reload to end in ${result}`, async () => (await reloads()) > before);
}

const TROUBLES: Record<string, (stage: Stage) => Promise<void>> = {
  async 'kill and restart the engine'(stage) {
    await kill(stage.engine.child);
    await engineIs(stage, 'down');
    await sleep(1000);
    stage.engine = await stage.rig.engine({ port: stage.engine.port, journal: stage.journal });
  },
  async 'freeze the engine'(stage) {
    stage.engine.child.kill('SIGSTOP');
    await engineIs(stage, 'down');
    await sleep(1000);
    stage.engine.child.kill('SIGCONT');
  },
  async 'slow the engine'({ engine }) {
    await engine.tell({ delayMs: 1300 });
    await sleep(3000);
    await engine.tell({ delayMs: 0 });
  },
  async 'swap the certificate'(stage) {
    const { cert, key } = issueLeaf(stage.rig.ca, HOSTS);
    await reloading(stage, 'success', () => stage.rig.write('tls.pem', cert + key));
  },
  async 'swap the config, by way of a broken one'(stage) {
    const write = (content: string | object) => () => stage.rig.write(`config-${stage.proxy.port}.json`, content);
    await reloading(stage, 'failure', write('engines: ['));
    await reloading(
      stage,
      'success',
      write({ ...stage.config, rules: [{ name: `r${Date.now()}`, namespaces: 'other' }] }),
    );
  },
  async 'stall the log reader through an outage'(stage) {
    stage.proxy.child.stdout?.pause();
    await TROUBLES['kill and restart the engine']?.(stage);
    await sleep(2000);
    stage.proxy.child.stdout?.resume();
  },
};

function auditVerdicts(seen: Seen[], delivered: Set<string>, stalledMs: number): void {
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
  const unanswered = /is unavailable|is slower than|timed out|connection|cut short/;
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

async function auditRecords(seen: Seen[], proxy: Blackstart, log: () => string): Promise<void> {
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

/** Steady mixed load through every trouble, in a seeded order, `rounds` times over. */
export async function storm(rig: Rig, seed: number, rounds: number): Promise<void> {
  const journal = join(rig.folder, 'journal');
  const engine = await rig.engine({ journal });
  const config = await rig.config(engine.port, { shutdownDelay: '0s' });
  const proxy = await rig.proxy(config, { log: 'pipe' });
  const stage = { rig, proxy, config, engine, journal };
  const chunks: Buffer[] = [];
  (proxy.child.stdout as Readable).on('data', (chunk: Buffer) => chunks.push(chunk));

  const client = new Client(proxy, rig.ca.cert);
  const requests = fc.sample(anyRequest, { seed, numRuns: 5000 });
  const sent: Promise<Seen>[] = [];
  const stalls = monitorEventLoopDelay();
  stalls.enable();
  const load = setInterval(
    () => sent.push(client.send(requests[sent.length % requests.length] as Request)),
    1000 / PER_SECOND,
  );
  const names = Object.keys(TROUBLES);
  try {
    for (const name of fc
      .sample(fc.shuffledSubarray(names, { minLength: names.length }), { seed, numRuns: rounds })
      .flat()) {
      console.log(`       ${name}`);
      await TROUBLES[name]?.(stage);
      await engineIs(stage, 'healthy');
      await sleep(1000);
    }
  } finally {
    clearInterval(load);
  }
  await Promise.all(sent);
  await client.close();
  console.log(`       ${sent.length} requests`);
  auditVerdicts(client.seen, new Set(readFileSync(journal, 'utf8').split('\n')), stalls.max / 1e6);
  await auditRecords(client.seen, proxy, () => Buffer.concat(chunks).toString());
}
