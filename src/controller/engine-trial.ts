import { randomUUID } from 'node:crypto';
import { applyPatch } from 'rfc6902';
import type { Config, EngineConfig } from '../config/config.ts';
import { ApiError, type KubeApi } from '../kube/api.ts';
import { all, compileCondition, inBoundedTime } from '../kube/conditions.ts';
import { resourcePath } from '../kube/kinds.ts';
import { fromBase64, type KubeObject, type Webhook, type WebhookKind } from '../kube/objects.ts';
import { rulesMatch, selectorMatches } from '../kube/webhook-match.ts';
import { decidingConditions } from '../mirror/conditions.ts';
import { enginePathOf, NAMESPACE_NAME_LABEL } from '../mirror/names.ts';
import type { Pair } from '../mirror/source.ts';
import { comparable, withDefaults } from '../recovery/defaults.ts';
import type { Pod } from '../recovery/replay.ts';
import { type Result, resultOfAdmission } from '../recovery/trial.ts';
import { POD_CREATION } from '../recovery/webhooks.ts';
import type { Fault } from '../verdict/fault.ts';
import { reviewOfManifest } from '../wire/synthetic.ts';
import { EngineClient } from './engine-client.ts';

/** A mirror's entry that a new pod can meet. */
interface Step {
  engine: EngineConfig;
  entry: Webhook;
  conditions: ReturnType<typeof compileCondition>[];
}

/** A pod's way through the entries so far. */
interface Passage {
  pod: Pod;
  namespaceLabels: Record<string, string>;
  /** Why a webhook that changed the pod may not apply to it. */
  doubt?: string;
}

/** In the API server's order. */
function stepsOf(pairs: readonly Pair[], kind: WebhookKind): Step[] {
  return pairs
    .filter((pair) => pair.kind === kind)
    .flatMap(({ engine, mirror }) => (mirror ? { engine, mirror } : []))
    .sort((a, b) => (a.mirror.metadata.name < b.mirror.metadata.name ? -1 : 1))
    .flatMap(({ engine, mirror }) => (mirror.webhooks ?? []).map((entry) => ({ engine, entry })))
    .filter(({ entry }) => rulesMatch(entry.rules, POD_CREATION))
    .map((step) => ({
      ...step,
      conditions: decidingConditions(step.entry).map(({ expression }) => compileCondition(expression)),
    }));
}

function unanswered({ name }: EngineConfig, { kind, cause }: Fault): Result {
  const unreached = kind === 'absent' || kind === 'unopened';
  const detail = unreached
    ? `the controller cannot reach engine "${name}": ${cause}. If a NetworkPolicy guards the engine, let the controller's pods in`
    : `engine "${name}" failed on this request: ${cause}`;
  return { verdict: 'undetermined', detail, unanswered: true };
}

function doubted(result: Result | undefined, doubt: string | undefined): Result | undefined {
  return result && doubt ? { verdict: 'undetermined', detail: `${doubt}. If it does: ${result.detail}` } : result;
}

/**
 * Takes a pod through the mirrors' entries as the API server would, and asks the engines itself. A dry run would take
 * the right to create pods, and only an admission policy on every tenant's pod could confine that.
 */
export class EngineTrial {
  readonly #api: KubeApi;
  readonly #config: Config;
  readonly #pairs: readonly Pair[];
  readonly #mutating: Step[];
  readonly #validating: Step[];
  readonly #clients = new Map<EngineConfig, EngineClient>();
  readonly #namespaceLabels = new Map<string, Record<string, string>>();

  constructor(api: KubeApi, config: Config, pairs: readonly Pair[]) {
    this.#api = api;
    this.#config = config;
    this.#pairs = pairs;
    this.#mutating = stepsOf(pairs, 'mutating');
    this.#validating = stepsOf(pairs, 'validating');
  }

  readonly submit = async (pod: Pod): Promise<Result | undefined> => {
    const passage: Passage = { pod, namespaceLabels: await this.#labelsOf(pod.metadata.namespace ?? '') };
    const ended =
      (await this.#take(this.#mutating, passage)) ??
      (passage.pod === pod ? undefined : await this.#fillDefaults(passage)) ??
      (await this.#take(this.#validating, passage));
    return ended ?? doubted(resultOfAdmission(comparable(pod), comparable(passage.pod)), passage.doubt);
  };

  close(): void {
    for (const client of this.#clients.values()) client.close();
  }

  async #labelsOf(name: string): Promise<Record<string, string>> {
    const labels = this.#namespaceLabels.get(name) ?? {
      ...(await this.#api.get<KubeObject>(resourcePath('namespaces', undefined, name)))?.metadata.labels,
      [NAMESPACE_NAME_LABEL]: name,
    };
    this.#namespaceLabels.set(name, labels);
    return labels;
  }

  async #fillDefaults(passage: Passage): Promise<Result | undefined> {
    try {
      passage.pod = await withDefaults(this.#api, this.#config.namespace, passage.pod);
      return undefined;
    } catch (error) {
      if (!(error instanceof ApiError) || ![400, 422].includes(error.status)) throw error;
      return { verdict: 'undetermined', detail: `it would be invalid once mutated again: ${error.message}` };
    }
  }

  /** Resolves with a result if one of the steps ends the pod's way. */
  async #take(steps: readonly Step[], passage: Passage): Promise<Result | undefined> {
    for (const step of steps) {
      const { namespaceSelector, objectSelector } = step.entry;
      if (!selectorMatches(namespaceSelector, passage.namespaceLabels)) continue;
      if (!selectorMatches(objectSelector, passage.pod.metadata.labels ?? undefined)) continue;
      const result = await this.#ask(step, passage);
      if (result) return result;
    }
    return undefined;
  }

  async #ask({ engine, entry, conditions }: Step, passage: Passage): Promise<Result | undefined> {
    const { name, admissionReviewVersions = ['v1'], timeoutSeconds = 10 } = entry;
    const user = `system:serviceaccount:${this.#config.namespace}:blackstart-controller`;
    const version = admissionReviewVersions.includes('v1') ? 'v1' : 'v1beta1';
    const envelope = { apiVersion: `admission.k8s.io/${version}`, uid: randomUUID() } as const;
    const manifest = { ...passage.pod, apiVersion: 'v1', kind: 'Pod' };
    const review = {
      ...JSON.parse(reviewOfManifest(manifest, { ...envelope, user })),
      apiVersion: envelope.apiVersion,
    };
    const variables = { request: review.request, object: review.request.object, oldObject: null };
    const applies =
      conditions.length === 0 || inBoundedTime(() => all(conditions.map((test) => () => test(variables))));
    if (applies === false) return undefined;
    const doubt = applies === true ? undefined : `whether ${name} applies is unknown: a condition ${applies.unknown}`;

    const path = `${enginePathOf(entry)}?timeout=${timeoutSeconds}s`;
    const headers = ['content-type', 'application/json', 'user-agent', 'blackstart-sweep'];
    const request = { path, headers, body: Buffer.from(JSON.stringify(review)), envelope };
    const reply = await (await this.#clientFor(engine)).ask(request, timeoutSeconds * 1000);
    const denial = reply.ok ? (reply.allowed ? undefined : reply.message) : reply.denial;
    if (denial !== undefined) return doubted({ verdict: 'denied', detail: denial.trim() }, doubt ?? passage.doubt);
    if (!reply.ok) return unanswered(engine, reply);

    const patch = JSON.parse(
      fromBase64(JSON.parse(Buffer.concat(reply.parts).toString()).response?.patch ?? '') || 'null',
    );
    if (!patch?.length) return undefined;
    passage.pod = structuredClone(passage.pod);
    passage.doubt ??= doubt;
    const failed = !applied(passage.pod, patch);
    return failed ? { verdict: 'undetermined', detail: `the patch from ${name} does not apply to it` } : undefined;
  }

  async #clientFor(engine: EngineConfig): Promise<EngineClient> {
    const pairs = this.#pairs.filter((pair) => pair.engine === engine);
    const client = this.#clients.get(engine) ?? (await EngineClient.open(this.#api, this.#config, engine, pairs));
    this.#clients.set(engine, client);
    return client;
  }
}

/** Whether all of a patch applied, and left something that can still be read as a pod. */
function applied(pod: Pod, patch: Parameters<typeof applyPatch>[1]): boolean {
  try {
    return applyPatch(pod, patch).every((error) => error === null) && Boolean(pod.metadata);
  } catch {
    return false;
  }
}
