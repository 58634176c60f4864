import { certificatesIn } from '../certificates/read.ts';
import { untriedAddress } from '../mirror/direct.ts';
import { REACH_CONFIGURATION } from '../mirror/names.ts';
import { reachConfiguration } from '../mirror/reach.ts';
import { type ProxyTarget, serviceTarget } from '../mirror/target.ts';
import type { Context } from './context.ts';
import { type Reach, testDirect, testReach } from './reach.ts';
import { writeConfiguration } from './write.ts';

const CALM_MS = 5000;
const EAGER_MS = 500;

/** Keeps asking, by dry runs through the test webhook, whether the API server reaches the proxy and the proxy each engine. */
export class Prover {
  /** By engine. */
  readonly latest = new Map<string, Reach>();
  /** By engine: the newest target that has been seen to work. */
  readonly proven = new Map<string, ProxyTarget>();
  /** The engines that the API server has been seen to reach by itself, in this term. */
  readonly provenDirect = new Set<string>();
  /** By engine: why it has not been seen to. */
  readonly directFailures = new Map<string, string>();
  /** Counts the tests that found something wrong, so that a task can tell whether any did while it worked. */
  setbacks = 0;
  /** Those of them in which the proxy was out of reach. */
  misses = 0;
  lastSetback = '';
  /** When the last whole round of tests began. 0 before the first has ended. */
  testedAt = 0;
  readonly #context: Context;
  readonly #changed: () => void;
  readonly #tested: () => void;
  #announced = '';

  constructor(context: Context, changed: () => void, tested: () => void) {
    this.#context = context;
    this.#changed = changed;
    this.#tested = tested;
  }

  async run(): Promise<number> {
    const startedAt = Date.now();
    const restMs = await this.#test();
    this.testedAt = startedAt;
    this.#tested();
    return restMs;
  }

  async #test(): Promise<number> {
    const { api, config, view } = this.#context;
    if (certificatesIn(view.bundle).length === 0) {
      const cause = `Secret ${config.namespace}/${config.certificates.secret} has no certificate in ca.crt`;
      for (const { name } of config.engines) this.#note(name, { reached: false, healthy: false, cause });
      return CALM_MS;
    }
    const target = serviceTarget(config, view.bundle);
    const untried = new Map(
      view.pairs.flatMap((pair) => {
        const address = !this.provenDirect.has(pair.engine.name) && untriedAddress(pair, config);
        return address ? [[pair.engine.name, address] as const] : [];
      }),
    );
    const configuration = reachConfiguration(config, target, untried);
    const written = await writeConfiguration(
      api,
      'mutating',
      configuration,
      view.configurations.find('mutating', REACH_CONFIGURATION),
    );
    // The API server needs a moment to load it, and a test before then would look like an outage.
    if (written) await new Promise((resolve) => setTimeout(resolve, EAGER_MS));
    await Promise.all(
      config.engines.map(async ({ name }) => {
        const reach = await testReach(api, config.namespace, configuration, name);
        if (reach.reached) this.proven.set(name, target);
        const failure = untried.has(name) ? await testDirect(api, config.namespace, configuration, name) : undefined;
        if (failure) this.directFailures.set(name, failure);
        else this.directFailures.delete(name);
        if (untried.has(name) && !failure) this.provenDirect.add(name);
        this.#note(name, reach);
        this.#announce();
      }),
    );
    return [...this.latest.values()].every(({ healthy }) => healthy) ? CALM_MS : EAGER_MS;
  }

  #note(engine: string, reach: Reach): void {
    const before = this.latest.get(engine);
    this.latest.set(engine, reach);
    if (!reach.healthy && this.#context.view.pairs.some((pair) => pair.engine.name === engine && pair.mirror)) {
      this.setbacks++;
      if (!reach.reached) this.misses++;
      this.lastSetback = reach.cause ?? '';
    }
    if (before?.reached !== reach.reached || before.healthy !== reach.healthy) {
      this.#context.log.info(
        { engine, cause: reach.cause },
        reach.healthy ? 'the engine is reachable through the proxy' : 'the engine is out of reach',
      );
    }
  }

  /** Planning the mirrors again is dear, and most tests find what the last one did. */
  #announce(): void {
    const healthy = [...this.latest].map(([engine, reach]) => [engine, reach.healthy]);
    const findings = JSON.stringify([healthy, [...this.proven], [...this.provenDirect], [...this.directFailures]]);
    if (findings !== this.#announced) this.#changed();
    this.#announced = findings;
  }
}
