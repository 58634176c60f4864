import type { EngineConfig } from '../config/config.ts';
import { resourcePath } from '../kube/kinds.ts';
import { configurationsPath, type KubeObject, type WebhookConfiguration, type WebhookKind } from '../kube/objects.ts';
import { clientConfigFor, type MirrorPlan, type ProxyTarget, planMirrors } from '../mirror/build.ts';
import { EMPTIED_ANNOTATION, isManaged, MANAGED_LABELS, TARGET_ANNOTATION } from '../mirror/names.ts';
import { isParked } from '../mirror/parking.ts';
import { mirrorsIn, type Pair } from '../mirror/source.ts';
import type { Context } from './context.ts';
import type { Prover } from './prover.ts';
import { writeConfiguration } from './write.ts';

const RESYNC_MS = 30_000;
/** While a source is gone, this often the engine is looked for. */
const UNINSTALL_CHECK_MS = 2000;

function anyParked(source: WebhookConfiguration | undefined): boolean {
  return source?.webhooks?.some(isParked) ?? false;
}

function targetOf(mirror: WebhookConfiguration | undefined): ProxyTarget | undefined {
  try {
    return JSON.parse(mirror?.metadata.annotations?.[TARGET_ANNOTATION] ?? '');
  } catch {
    return undefined;
  }
}

/** A mirror whose source is gone keeps its entries, but must still follow a new CA or port. */
function retargeted(mirror: WebhookConfiguration, target: ProxyTarget): WebhookConfiguration {
  const webhooks = mirror.webhooks?.map((entry) => ({
    ...entry,
    clientConfig: clientConfigFor(target, entry.clientConfig.service?.path ?? ''),
  }));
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

  constructor(context: Context, prover: Prover) {
    this.#context = context;
    this.#prover = prover;
  }

  async run(): Promise<number> {
    const { view, config } = this.#context;
    const { pairs } = view;
    const plan = planMirrors(pairs, config);
    // One source that cannot be mirrored must not hold up the others.
    const results = await Promise.allSettled(pairs.map((pair) => this.#reconcile(pair, plan, pairs)));
    this.warnings = [...(plan.warning ? [plan.warning] : []), ...(await this.#removeOrphans(pairs))];
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    return pairs.some(({ source, mirror }) => mirror && !source) ? UNINSTALL_CHECK_MS : RESYNC_MS;
  }

  async #reconcile(pair: Pair, plan: MirrorPlan, pairs: Pair[]): Promise<void> {
    const { api, view, log } = this.#context;
    const { engine, kind, source, mirror } = pair;
    if (mirror && !isManaged(mirror)) return;
    const unwanted = source
      ? view.isReleased(engine.name) && !anyParked(source)
      : !mirror || (await this.#isUninstalled(engine));
    if (unwanted) {
      if (mirror) await this.#remove(kind, mirror, source ? 'its engine is released' : 'its engine is uninstalled');
      return;
    }
    const target = this.#targetFor(pair, pairs);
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

  async #isUninstalled({ namespace, deployment, service }: EngineConfig): Promise<boolean> {
    if (!service) return true;
    const path = deployment
      ? resourcePath('deployments', namespace, deployment)
      : resourcePath('services', namespace, service.name);
    const found = await this.#context.api.get<KubeObject>(path);
    return !found || found.metadata.deletionTimestamp !== undefined;
  }

  async #removeOrphans(pairs: Pair[]): Promise<string[]> {
    const warnings: string[] = [];
    for (const { kind, object, source } of mirrorsIn(this.#context.view.configurations)) {
      const { name } = object.metadata;
      if (!isManaged(object) || pairs.some((pair) => pair.mirror === object)) continue;
      if (anyParked(source))
        warnings.push(
          `${name} is no longer in the config, but stays because its source is parked. Put it back, and release it first.`,
        );
      else await this.#remove(kind, object, 'the config no longer names its source');
    }
    return warnings;
  }

  async #remove(kind: WebhookKind, { metadata }: WebhookConfiguration, why: string): Promise<void> {
    await this.#context.api.delete(configurationsPath(kind, metadata.name));
    this.#context.log.info({ mirror: metadata.name }, `removed a mirror, because ${why}`);
  }
}
