import { setTimeout as sleep } from 'node:timers/promises';
import { certificatesIn } from '../certificates/read.ts';
import { type Reach, testDirect, testReach } from '../installation/reach.ts';
import type { Webhook, WebhookConfiguration } from '../objects/webhooks.ts';
import { directAddress } from '../plan/direct.ts';
import { REACH_CONFIGURATION, skipsProxy } from '../plan/names.ts';
import { directTestOf, reachConfiguration } from '../plan/reach.ts';
import { type ProxyTarget, serviceTarget } from '../plan/target.ts';
import type { Context } from './view.ts';
import { writeConfiguration } from './write.ts';

/** With the test webhook's timeout, this leaves a second of the five in which a failover is promised. */
const CALM_MS = 2000;
const EAGER_MS = 500;
/** A replica needs less than this to find an engine that has just come up. */
const CUT_OFF_MS = 2000;

/** Keeps asking, by dry runs through the test webhook, whether the API server reaches the proxy and the proxy each engine. */
export class ReachTester {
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
  readonly #on: { changed(): void; tested(): void };
  readonly #cutOffSince = new Map<string, number>();
  #round = 0;
  #announced = '';

  constructor(context: Context, on: { changed(): void; tested(): void }) {
    this.#context = context;
    this.#on = on;
  }

  /** What the replicas that the last tests met say of their keys. */
  get keyIds(): (string | undefined)[] {
    return [...this.latest.values()].flatMap(({ keyIds = [] }) => keyIds);
  }

  /** Whether the proxy gets no connection to an engine that answers the API server, and so would bypass it. */
  readonly cutOff = (engine: string): boolean => {
    const now = performance.now();
    return now - (this.#cutOffSince.get(engine) ?? now) >= CUT_OFF_MS;
  };

  async run(): Promise<number> {
    const startedAt = Date.now();
    const restMs = await this.#test();
    this.testedAt = startedAt;
    this.#on.tested();
    return restMs;
  }

  async #test(): Promise<number> {
    const { api, config, view } = this.#context;
    if (certificatesIn(view.bundle).length === 0) {
      const cause = `Secret ${config.namespace}/${config.certificates.secret} has no certificate in ca.crt`;
      for (const { name } of config.engines) this.#note(name, { reached: false, healthy: false, cause });
      this.#announce();
      return CALM_MS;
    }
    const target = serviceTarget(config, view.bundle);
    const addresses = new Map<string, Webhook['clientConfig']>();
    for (const pair of view.pairs) {
      const address = directAddress(pair);
      if (address) addresses.set(pair.engine.name, address);
    }
    const configuration = reachConfiguration(config, target, addresses);
    const live = view.configurations.find('mutating', REACH_CONFIGURATION);
    const written = await writeConfiguration(api, 'mutating', configuration, live);
    // The API server needs a moment to load it, and a test before then would look like an outage.
    if (written) await sleep(EAGER_MS);
    this.#round++;
    await Promise.all(config.engines.map(({ name }) => this.#testEngine(name, configuration, target, written)));
    return [...this.latest.values()].every(({ healthy }) => healthy) ? CALM_MS : EAGER_MS;
  }

  async #testEngine(name: string, tests: WebhookConfiguration, target: ProxyTarget, isNew: boolean): Promise<void> {
    const { api, config, view, replicas } = this.#context;
    const last = this.latest.get(name);
    // While all is well the paths take turns, which keeps the dry runs few.
    const onlyPath = last?.healthy && !isNew ? this.#round : undefined;
    const untried =
      !this.provenDirect.has(name) &&
      view.pairs.some(({ engine, mirror }) => engine.name === name && mirror?.webhooks?.length && !skipsProxy(mirror));
    const triesDirect = (untried || last?.cutOff) && directTestOf(tests, name) !== undefined;
    const direct = triesDirect ? testDirect(api, config.namespace, tests, name) : undefined;
    // The proxy's test is noted as soon as it ends, however long an engine that drops packets holds the other.
    const proxied = testReach(api, config.namespace, tests, name, onlyPath).then((reach) => {
      const { silence } = replicas;
      if (reach.reached) this.proven.set(name, target);
      this.#note(name, silence?.sudden ? { ...reach, reached: false, healthy: false, cause: silence.cause } : reach);
      this.#announce();
      return reach;
    });
    const [reach, failure] = await Promise.all([proxied, direct]);
    const answered = triesDirect && !failure;
    if (answered) this.provenDirect.add(name);
    // Of an engine that is down anyway, a failure says nothing.
    if (failure && reach.healthy && untried) this.directFailures.set(name, failure);
    else this.directFailures.delete(name);
    if (!answered || !reach.cutOff) this.#cutOffSince.delete(name);
    else if (!this.#cutOffSince.has(name)) this.#cutOffSince.set(name, performance.now());
    this.#announce();
  }

  #note(engine: string, reach: Reach): void {
    const before = this.latest.get(engine);
    this.latest.set(engine, reach);
    if (!reach.healthy && this.#context.view.pairs.some((pair) => pair.engine.name === engine && pair.mirror)) {
      this.setbacks++;
      if (!reach.reached) this.misses++;
      this.lastSetback = reach.cause ?? '';
    }
    const news = reach.healthy ? 'the engine is reachable through the proxy' : 'the engine is out of reach';
    if (before?.reached !== reach.reached || before.healthy !== reach.healthy)
      this.#context.log.info({ engine, cause: reach.cause }, news);
  }

  /** Planning the mirrors again is dear, and most tests find what the last one did. */
  #announce(): void {
    const engines = [...this.latest].map(([name, { reached, healthy, inconclusive }]) =>
      [name, reached, healthy, inconclusive, this.cutOff(name)].join(),
    );
    const known = [this.proven, this.provenDirect, this.directFailures, new Set(this.keyIds)].map((each) => [...each]);
    const findings = JSON.stringify([engines, known]);
    if (findings !== this.#announced) this.#on.changed();
    this.#announced = findings;
  }
}
