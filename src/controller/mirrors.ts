import { partitioned } from '../collections.ts';
import { type EngineConfig, engineNamed } from '../config/config.ts';
import { isUninstalled } from '../engines/deployment.ts';
import { anyParked } from '../engines/parking.ts';
import { configurationsPath } from '../objects/kinds.ts';
import type { WebhookConfiguration } from '../objects/webhooks.ts';
import { directAddress } from '../plan/direct.ts';
import { keptByController, type MirrorPlan, planMirrors } from '../plan/mirrors.ts';
import { hasFailedOver, isManaged, skipsProxy } from '../plan/names.ts';
import { mirrorsIn, type Pair } from '../plan/source.ts';
import { type ProxyTarget, serviceTarget, targetOf } from '../plan/target.ts';
import { isInForce } from '../verdict/allowance.ts';
import type { WebhookKind } from '../wire/route.ts';
import type { PathKey } from '../wire/secret.ts';
import type { TermContext } from './enforcement.ts';
import { failoverOf } from './failover.ts';
import { keyRotation } from './key-rotation.ts';
import { type Failed, type WorkItem, WorkItems } from './loop.ts';
import { stamped, writeConfiguration } from './write.ts';

const RESYNC_MS = 30_000;
/** While a source is gone, this often the engine is looked for. In failover, this often the calm is measured. */
const WAITING_MS = 1000;

/** Keeps one mirror for each source. */
export class MirrorKeeper {
  /** What needs a person's attention. */
  warnings: string[] = [];
  readonly failover: ReturnType<typeof failoverOf>;
  readonly #context: TermContext;
  readonly #items: WorkItems;
  readonly #keyFor: ReturnType<typeof keyRotation>;
  #logged: string[] = [];

  constructor(context: TermContext, failed: Failed) {
    this.#context = context;
    this.failover = failoverOf(context);
    this.#keyFor = keyRotation(context);
    this.#items = new WorkItems(failed);
  }

  async run(): Promise<number> {
    const { view, config, log } = this.#context;
    const pairs = view.pairs.map((pair) => this.#onProvenRoute(pair));
    const allowed = view.allowances?.filter((each) => isInForce(each, Date.now())).flatMap((each) => each.namespaces);
    const failing = pairs.filter(this.failover.appliesTo);
    const failsOver = (pair: Pair): boolean => failing.includes(pair);
    const plan = planMirrors(pairs, config, keptByController, { namespaces: view.namespaces, allowed, failsOver });
    const key = this.#keyFor(failing.map(({ name }) => name).join());
    for (const cause of plan.warnings)
      if (!this.#logged.includes(cause)) log.warn({ cause }, 'an entry gets less time than its source');
    for (const cause of plan.detours)
      if (!this.#logged.includes(cause)) log.warn({ cause }, 'a webhook stays on the proxy');
    this.#logged = [...plan.warnings, ...plan.detours];
    const orphans = mirrorsIn(view.configurations).filter(
      ({ object }) => isManaged(object) && !pairs.some(({ mirror }) => mirror === object),
    );
    const [needed, unneeded] = partitioned(orphans, ({ source }) => anyParked(source));
    const retryMs = await this.#items.run([
      ...pairs.map((pair) => this.#upkeepOf(pair, plan, this.#targetFor(pair, pairs, key), failsOver(pair))),
      ...unneeded.map(({ kind, object }) => ({
        key: `${kind}/${object.metadata.name}`,
        work: () => this.#remove(kind, object, 'the config no longer names its source'),
      })),
    ]);
    this.warnings = [
      ...(plan.problem ? [plan.problem] : []),
      ...(view.namespacesError ? [`new namespaces do not get the rules that match them: ${view.namespacesError}`] : []),
      ...this.#unreachableEngines('covered').map(
        ([engine, cause]) =>
          `requests stay on the proxy until the API server can call engine "${engine}" itself: ${cause}`,
      ),
      ...config.engines.flatMap(({ name }) => this.failover.causeFor(name) ?? []),
      ...needed.map(
        ({ object, engine }) =>
          `${object.metadata.name} is no longer in the config, but stays because its source is parked. Put it back, or run \`blackstart release ${engine}\`.`,
      ),
      ...this.#items.errors.map((error) => `mirrors: ${error}`),
    ];
    const calming = failing.some(({ engine }) => !this.failover.causeFor(engine.name));
    return Math.min(retryMs, calming || pairs.some(({ source, mirror }) => mirror && !source) ? WAITING_MS : RESYNC_MS);
  }

  /** What is worth knowing, but no fault under the route that was asked for. */
  get notes(): string[] {
    return this.#unreachableEngines('all').map(
      ([engine, cause]) => `failover cannot work, since the API server cannot call engine "${engine}" itself: ${cause}`,
    );
  }

  #unreachableEngines(route: EngineConfig['route']): [string, string][] {
    const { config, tester } = this.#context;
    return [...tester.directFailures].filter(([name]) => engineNamed(config, name).route === route);
  }

  /** All goes through the proxy until a test since parking has shown that the API server can reach the engine itself. */
  #onProvenRoute(pair: Pair): Pair {
    const { engine, mirror } = pair;
    const unproven = !skipsProxy(mirror) && !this.#context.tester.provenDirect.has(engine.name) && directAddress(pair);
    return unproven ? { ...pair, engine: { ...engine, route: 'all' } } : pair;
  }

  #upkeepOf(pair: Pair, plan: MirrorPlan, target: ProxyTarget | undefined, failover: boolean): WorkItem {
    const { engine, kind, name, source, mirror } = pair;
    const versions = [source, mirror].map((each) => each?.metadata.resourceVersion);
    return {
      key: JSON.stringify([kind, name, versions, target, failover, this.#context.view.isReleased(engine.name)]),
      work: () => this.#reconcile(pair, plan, target),
    };
  }

  async #reconcile(pair: Pair, plan: MirrorPlan, target: ProxyTarget | undefined): Promise<void> {
    const { api, view } = this.#context;
    const { engine, kind, source, mirror } = pair;
    if (mirror && !isManaged(mirror)) return;
    const unwanted = source
      ? view.isReleased(engine.name) && !anyParked(source)
      : !mirror || (await isUninstalled(api, engine));
    if (unwanted) {
      if (mirror) await this.#remove(kind, mirror, source ? 'its engine is released' : 'its engine is uninstalled');
      return;
    }
    if (!target) return;
    const wanted = plan.mirrorOf(pair, target);
    if (await writeConfiguration(api, kind, stamped(wanted, mirror, target), mirror)) this.#logWrite(pair, wanted);
  }

  #logWrite({ engine, mirror: before }: Pair, after: WebhookConfiguration): void {
    const { log } = this.#context;
    const mirror = after.metadata.name;
    log.info({ mirror, entries: after.webhooks?.length ?? 0 }, 'wrote a mirror');
    if (hasFailedOver(after) === hasFailedOver(before)) return;
    if (hasFailedOver(before)) log.info({ mirror }, 'went back to the proxy');
    else log.warn({ mirror, cause: this.failover.causeFor(engine.name) }, 'failed over to the engine');
  }

  /** Until a new port or CA is proven, mirrors go on following their sources with the one that worked before. */
  #targetFor({ engine, source, mirror }: Pair, pairs: Pair[], key: PathKey | undefined): ProxyTarget | undefined {
    const { config, view, tester } = this.#context;
    const inUse = targetOf(mirror ?? pairs.find((each) => each.engine.name === engine.name && each.mirror)?.mirror);
    // An engine's first mirror also waits for the proxy to reach the engine, unless parking has left nothing enforcing.
    if (!inUse && !anyParked(source) && !tester.latest.get(engine.name)?.healthy) return undefined;
    // A parked source must not wait for a proxy that is out of reach: its mirror begins in failover.
    const unproven = this.failover.causeFor(engine.name) ? serviceTarget(config, view.bundle) : undefined;
    const address = tester.proven.get(engine.name) ?? inUse ?? unproven;
    return address && { ...address, key };
  }

  async #remove(kind: WebhookKind, { metadata }: WebhookConfiguration, why: string): Promise<void> {
    await this.#context.api.delete(configurationsPath(kind, metadata.name));
    this.#context.log.info({ mirror: metadata.name }, `removed a mirror, because ${why}`);
  }
}
