import { setTimeout as sleep } from 'node:timers/promises';
import { issueLeaf } from '../../src/certificates/issue.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { kill } from '../support/processes.ts';
import { type Blackstart, type Engine, type EngineOptions, HOSTS, type Rig } from '../support/rig.ts';
import { expectNone, expectThat } from './checks.ts';
import type { Seen } from './client.ts';

/** Longer than the default `downAfter`, so that a proxy which takes load for an outage has the time to show it. */
const STRAIN_MS = 15_000;

export interface Stage {
  rig: Rig;
  proxy: Blackstart;
  config: object;
  engine: Engine;
  journal: string;
  /** Every request so far, in order. */
  sent: Promise<Seen>[];
  /** Set by a trouble that keeps reviews waiting for seconds. Fewer are sent until it is over. */
  reviewsWait: boolean;
}

export const engineIs = ({ proxy }: Stage, state: string): Promise<boolean> =>
  waitFor(`the engine to be ${state}`, async () => (await proxy.status()).engines[0]?.state === state);

async function reloading({ proxy }: Stage, result: string, change: () => void): Promise<void> {
  const reloads = (): Promise<number> => proxy.metric('blackstart_config_reloads_total', { result });
  const before = await reloads();
  change();
  await waitFor(`a reload to end in ${result}`, async () => (await reloads()) > before);
}

/** Keeps the engine at work under a strain, which must never pass for an outage. `showsIt` knows the strain's mark. */
async function strain(stage: Stage, options: EngineOptions, showsIt: (seen: Seen) => boolean): Promise<void> {
  const { engine, proxy, sent } = stage;
  const first = sent.length;
  const states: unknown[] = [];
  await engine.tell(options);
  for (const end = performance.now() + STRAIN_MS; performance.now() < end; await sleep(100))
    states.push((await proxy.status()).engines[0]?.state);
  const during = sent.slice(first);
  await engine.tell({ delayMs: 0, spreadMs: 0, workers: 0 });
  const seen = await Promise.all(during);
  expectNone(
    'it stayed healthy',
    states.filter((state) => state !== 'healthy'),
  );
  expectNone(
    'no rule opened, but for slow Leases',
    seen.filter(
      ({ policy, outcome, lease, message }) =>
        policy === 'fail' && outcome === 'failed_open' && !(lease && message.includes('is slower than')),
    ),
  );
  expectThat('the strain was felt', seen.some(showsIt));
}

export const TROUBLES: Record<string, (stage: Stage) => Promise<void>> = {
  async 'kill and restart the engine'(stage) {
    await kill(stage.engine.child);
    await engineIs(stage, 'down');
    await sleep(1000);
    stage.engine = await stage.rig.engine({ port: stage.engine.port, journal: stage.journal });
  },
  async 'freeze the engine'(stage) {
    stage.reviewsWait = true;
    stage.engine.child.kill('SIGSTOP');
    await engineIs(stage, 'down');
    await sleep(1000);
    stage.engine.child.kill('SIGCONT');
  },
  async 'slow the engine to between 4 and 8 s'(stage) {
    stage.reviewsWait = true;
    const deniedLate = ({ ms, message }: Seen): boolean => ms > 4000 && message === 'policy says no';
    await strain(stage, { delayMs: 4000, spreadMs: 4000 }, deniedLate);
  },
  'make the engine shed all that two workers of 300 ms cannot take': (stage) =>
    strain(stage, { delayMs: 300, workers: 2 }, ({ message }) => message.includes('HTTP 429')),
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
