import { isUninstalled } from '../kube/engine.ts';
import { configurationsPath, type WebhookConfiguration, type WebhookKind } from '../kube/objects.ts';
import { keptByController, type MirrorPlan, planMirrors } from '../mirror/build.ts';
import { untriedAddress } from '../mirror/direct.ts';
import { EMPTIED_ANNOTATION, isDirect, isManaged, MANAGED_LABELS, pathOf, TARGET_ANNOTATION } from '../mirror/names.ts';
import { anyParked } from '../mirror/parking.ts';
import { type FoundMirror, mirrorsIn, type Pair } from '../mirror/source.ts';
import { clientConfigFor, type ProxyTarget, targetOf } from '../mirror/target.ts';
import { isInForce } from '../verdict/allowance.ts';
import type { Context } from './context.ts';
import { type Failed, type WorkItem, WorkItems } from './loop.ts';
import type { Prover } from './prover.ts';
import { writeConfiguration } from './write.ts';

const RESYNC_MS = 30_000;
/** While a source is gone, this often the engine is looked for. */
const UNINSTALL_CHECK_MS = 2000;

/** A mirror whose source is gone keeps its entries, but must still follow a new CA or port. */
function retargeted(mirror: WebhookConfiguration, target: ProxyTarget): WebhookConfiguration {
  const webhooks = mirror.webhooks?.map((entry) =>
    isDirect(entry) ? entry : { ...entry, clientConfig: clientConfigFor(target, pathOf(entry)) },
  );
  return { ...mirror, webhooks };
}

function stamped(
  wanted: WebhookConfiguration,
  live: WebhookConfiguration | undefined,
  target: ProxyTarget,
): WebhookConfiguration {
  const annotations: Record<string, string> = {
    ...wanted.metadata.annotations,
    [TARGET_ANNOTATION]: JSON.stringify(target),
  };
  const emptiedAt = live?.webhooks?.length
    ? new Date().toISOString()
    : live?.metadata.annotations?.[EMPTIED_ANNOTATION];
  if (!wanted.webhooks?.length && emptiedAt) annotations[EMPTIED_ANNOTATION] = emptiedAt;
  return {
    ...wanted,
    metadata: { ...wanted.metadata, annotations, labels: { ...wanted.metadata.labels, ...MANAGED_LABELS } },
  };
}

/** Keeps one mirror for each source. */
export class MirrorKeeper {
  /** What needs a person's attention. */
  warnings: string[] = [];
  readonly #context: Context;
  readonly #prover: Prover;
  readonly #items: WorkItems;
  #logged: string[] = [];

  constructor(context: Context, prover: Prover, failed: Failed) {
    this.#context = context;
    this.#prover = prover;
    this.#items = new WorkItems(failed);
  }

  async run(): Promise<number> {
    const { view, config, log } = this.#context;
    const { pairs } = view;
    const allowed = view.allowances?.filter((each) => isInForce(each, Date.now())).flatMap((each) => each.namespaces);
    const plan = planMirrors(pairs, config, keptByController, view.namespaces, allowed);
    const waiting = pairs.filter(
      (pair) => untriedAddress(pair, config) && !this.#prover.provenDirect.has(pair.engine.name),
    );
    // Until the API server has reached an engine by itself, its mirrors go on following their sources through the proxy.
    const meanwhile =
      waiting.length > 0
        ? planMirrors(pairs, { ...config, mirrors: { ...config.mirrors, route: 'all' } }, keptByController)
        : plan;
    for (const cause of plan.warnings)
      if (!this.#logged.includes(cause)) log.warn({ cause }, 'an entry gets less time than its source');
    for (const cause of plan.detours)
      if (!this.#logged.includes(cause)) log.warn({ cause }, 'a webhook stays on the proxy');
    this.#logged = [...plan.warnings, ...plan.detours];
    const orphans = mirrorsIn(view.configurations).filter(
      ({ object }) => isManaged(object) && !pairs.some(({ mirror }) => mirror === object),
    );
    const needed = orphans.filter(({ source }) => anyParked(source));
    const retryMs = await this.#items.run([
      ...pairs.map((pair) => this.#upkeepOf(pair, waiting.includes(pair) ? meanwhile : plan, pairs)),
      ...orphans.filter((each) => !needed.includes(each)).map((each) => this.#removalOf(each)),
    ]);
    this.warnings = [
      ...(plan.problem ? [plan.problem] : []),
      ...(view.namespacesError ? [`new namespaces do not get the rules that match them: ${view.namespacesError}`] : []),
      ...[...this.#prover.directFailures].map(
        ([engine, cause]) =>
          `requests stay on the proxy until the API server can call engine "${engine}" itself: ${cause}`,
      ),
      ...needed.map(
        ({ object, engine }) =>
          `${object.metadata.name} is no longer in the config, but stays because its source is parked. Put it back, or run \`blackstart release ${engine}\`.`,
      ),
      ...this.#items.errors.map((error) => `mirrors: ${error}`),
    ];
    return Math.min(retryMs, pairs.some(({ source, mirror }) => mirror && !source) ? UNINSTALL_CHECK_MS : RESYNC_MS);
  }

  #upkeepOf(pair: Pair, plan: MirrorPlan, pairs: Pair[]): WorkItem {
    const { engine, kind, name, source, mirror } = pair;
    const target = this.#targetFor(pair, pairs);
    const versions = [source, mirror].map((each) => each?.metadata.resourceVersion);
    return {
      key: JSON.stringify([kind, name, versions, target, this.#context.view.isReleased(engine.name)]),
      work: () => this.#reconcile(pair, plan, target),
    };
  }

  #removalOf({ kind, object }: FoundMirror): WorkItem {
    return {
      key: `${kind}/${object.metadata.name}`,
      work: () => this.#remove(kind, object, 'the config no longer names its source'),
    };
  }

  async #reconcile(pair: Pair, plan: MirrorPlan, target: ProxyTarget | undefined): Promise<void> {
    const { api, view, log } = this.#context;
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
    const wanted = source ? plan.mirrorOf(pair, target) : retargeted(mirror as WebhookConfiguration, target);
    if (await writeConfiguration(api, kind, stamped(wanted, mirror, target), mirror)) {
      log.info({ mirror: wanted.metadata.name, entries: wanted.webhooks?.length ?? 0 }, 'wrote a mirror');
    }
  }

  /** Until a new port or CA is proven, mirrors go on following their sources with the one that worked before. */
  #targetFor({ engine, source, mirror }: Pair, pairs: Pair[]): ProxyTarget | undefined {
    const inUse = targetOf(mirror ?? pairs.find((each) => each.engine === engine && each.mirror)?.mirror);
    // An engine's first mirror also waits for the proxy to reach the engine, unless parking has left nothing enforcing.
    if (!inUse && !anyParked(source) && !this.#prover.latest.get(engine.name)?.healthy) return undefined;
    return this.#prover.proven.get(engine.name) ?? inUse;
  }

  async #remove(kind: WebhookKind, { metadata }: WebhookConfiguration, why: string): Promise<void> {
    await this.#context.api.delete(configurationsPath(kind, metadata.name));
    this.#context.log.info({ mirror: metadata.name }, `removed a mirror, because ${why}`);
  }
}
