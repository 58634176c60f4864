import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { podOfSize } from '../support/reviews.ts';
import type { Rig } from '../support/rig.ts';
import { auditRecords, auditVerdicts } from './audit.ts';
import { Client, type Request, type Seen } from './client.ts';
import { engineIs, TROUBLES } from './troubles.ts';

const PER_SECOND = 200;
/**
 * A review that waits holds a connection on each side, so each new one costs two TLS handshakes. At the full rate those
 * of all three processes can fill two cores, and the run would time the machine.
 */
const PER_SECOND_WHILE_WAITING = 40;

const mostly = <Value>(usual: Value, ...others: Value[]): fc.Arbitrary<Value> =>
  fc.oneof({ weight: 3, arbitrary: fc.constant(usual) }, { weight: 1, arbitrary: fc.constantFrom(...others) });

const anyRequest = fc.record<Request>({
  word: mostly('allow', 'deny', 'deny', 'deny', 'garble', 'reset', 'rubbish', 'hang'),
  namespace: fc.constantFrom('shop', 'kube-system'),
  lease: mostly(false, true),
  policy: mostly('fail', 'ignore'),
  object: mostly(podOfSize(7000), podOfSize(1200), podOfSize(100_000)),
  timeoutSeconds: fc.constantFrom(4, 6, 10),
});

/** Steady mixed load through every trouble, in a seeded order, `rounds` times over. */
export async function storm(rig: Rig, seed: number, rounds: number): Promise<void> {
  const journal = join(rig.folder, 'journal');
  const engine = await rig.engine({ journal });
  const config = await rig.config(engine.port, { shutdownDelay: '0s' });
  const proxy = await rig.proxy(config, { log: 'pipe' });
  const sent: Promise<Seen>[] = [];
  const stage = { rig, proxy, config, engine, journal, sent, reviewsWait: false };
  const chunks: Buffer[] = [];
  (proxy.child.stdout as Readable).on('data', (chunk: Buffer) => chunks.push(chunk));

  const client = new Client(proxy, rig.ca.cert);
  const requests = fc.sample(anyRequest, { seed, numRuns: 5000 });
  const stalls = monitorEventLoopDelay();
  stalls.enable();
  let ticks = 0;
  const load = setInterval(() => {
    if (stage.reviewsWait && ticks++ % (PER_SECOND / PER_SECOND_WHILE_WAITING) !== 0) return;
    sent.push(client.send(requests[sent.length % requests.length] as Request));
  }, 1000 / PER_SECOND);
  const names = Object.keys(TROUBLES);
  try {
    for (const name of fc
      .sample(fc.shuffledSubarray(names, { minLength: names.length }), { seed, numRuns: rounds })
      .flat()) {
      console.log(`       ${name}`);
      await TROUBLES[name]?.(stage);
      await engineIs(stage, 'healthy');
      stage.reviewsWait = false;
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
