import { randomInt, randomUUID } from 'node:crypto';
import { applyPatch } from 'rfc6902';
import type { Match } from '../admission/conditions.ts';
import { type ClusterFacts, POD_CREATION, podWebhooksIn } from '../admission/match.ts';
import type { RegisteredWebhook } from '../admission/outcome.ts';
import { requestOf } from '../admission/request.ts';
import { remembering } from '../collections.ts';
import type { Config, EngineConfig } from '../config/config.ts';
import { engineMaterial } from '../config/settings.ts';
import type { Answer, CallResult, Outbound } from '../engines/call.ts';
import { Prober, synthetic } from '../engines/prober.ts';
import { TlsTransport, type Transport } from '../engines/transport.ts';
import { orNothing } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { type Requester, user } from '../model/writes.ts';
import { type EndpointSlice, type Service, serviceUrls, slicesOf } from '../objects/endpoints.ts';
import { fromBase64, type KubeObject, resourcePath } from '../objects/kinds.ts';
import type { Labels } from '../objects/webhooks.ts';
import { CONTROLLER_NAME, enginePathOf, mirrorName } from '../plan/names.ts';
import { registered } from '../plan/registered.ts';
import { engineTrust, knownWebhooks, type Pair } from '../plan/source.ts';
import { comparable, type WholePod, withDefaults } from '../recovery/replay.ts';
import { cannotCheck, resultOfAdmission, type Trial, type TrialResult } from '../recovery/trial.ts';
import { denialIn, deniesCanary, type Fault } from '../verdict/fault.ts';
import { DEFAULT_TIMEOUT_MS, type WebhookKind } from '../wire/route.ts';
import { reviewOfManifest } from '../wire/synthetic.ts';

const unheeded = (): void => undefined;

async function transportsTo(api: KubeApi, engine: EngineConfig, pairs: readonly Pair[]): Promise<Transport[]> {
  const material = engineMaterial(engine);
  const events = { opened: unheeded, lost: unheeded };
  if (!engine.service)
    return [new TlsTransport(engine.url as string, { ...material, servername: engine.serverName }, events)];
  const { namespace, name, port } = engine.service;
  const { path, query } = slicesOf(engine.service);
  const service = await api.get<Service>(resourcePath('services', namespace, name));
  const urls = serviceUrls(service, port, await api.listAll<EndpointSlice>(path, { query }));
  if (urls.length === 0) throw cannotCheck(`engine "${engine.name}" has no ready endpoint`);
  const servername = engine.serverName ?? `${name}.${namespace}.svc`;
  const trust = { ...material, ca: material.ca ?? (engineTrust(pairs) || undefined), servername };
  return urls.map((url) => new TlsTransport(url, trust, events));
}

function askAt(transport: Transport, request: Outbound, timeoutMs: number): Promise<CallResult> {
  return new Promise((resolve) => {
    const call = transport.send(request, (result) => {
      clearTimeout(timer);
      resolve(result);
    });
    const timer = setTimeout(() => {
      call.cancel();
      const cause = `no ${call.delivered ? 'answer' : 'connection'} within ${timeoutMs} ms`;
      resolve({ ok: false, kind: call.delivered ? 'timeout' : 'unopened', cause });
    }, timeoutMs);
  });
}

/** The proxy finds an engine healthy once one endpoint denies the canary. The others may still allow everything. */
async function enforcing(all: Transport[], engine: EngineConfig, pairs: Pair[], home: string): Promise<Transport[]> {
  const { canary } = engine;
  if (!canary || all.length === 1) return all;
  const prober = new Prober(engine, home, unheeded);
  prober.webhooks = pairs.flatMap(knownWebhooks);
  for (const transport of all) {
    for (const path of prober.canaryPaths()) {
      const request = synthetic(path, canary.object, { resource: canary.resource }, DEFAULT_TIMEOUT_MS);
      const reply = await askAt(transport, request, DEFAULT_TIMEOUT_MS);
      if (deniesCanary(reply, canary.messageContains)) return [transport];
      if (!reply.ok && reply.status === undefined) break;
    }
  }
  return all;
}

/** The controller's own way to an engine, for the length of one sweep. It keeps to one endpoint until that fails. */
function clientOver(transports: readonly Transport[]): (request: Outbound, timeoutMs: number) => Promise<CallResult> {
  let turn = randomInt(transports.length);
  return async (request, timeoutMs) => {
    const result = await askAt(transports[turn % transports.length] as Transport, request, timeoutMs);
    if (!result.ok) turn++;
    return result;
  };
}

/** A mirror's entry that a new pod can meet. */
interface PodEntry extends RegisteredWebhook {
  engine: EngineConfig;
}

/** A pod as the entries so far have left it. */
interface Submission {
  pod: WholePod;
  by: Requester;
  /** Why a webhook that changed the pod may not apply to it. */
  doubt?: string;
}

/** In the API server's order. */
function entriesOf(pairs: readonly Pair[], kind: WebhookKind, facts: ClusterFacts): PodEntry[] {
  return pairs
    .filter((pair) => pair.kind === kind)
    .sort((a, b) => (mirrorName(a.name) < mirrorName(b.name) ? -1 : 1))
    .flatMap(({ engine, mirror }) => podWebhooksIn(mirror).map((entry) => ({ ...registered(entry, facts), engine })));
}

function unanswered({ name }: EngineConfig, { kind, cause }: Fault): TrialResult {
  const unreached = kind === 'absent' || kind === 'unopened';
  const detail = unreached
    ? `the controller cannot reach engine "${name}": ${cause}. If a NetworkPolicy guards the engine, let the controller's pods in`
    : `engine "${name}" failed on this request: ${cause}`;
  return { verdict: 'undetermined', detail, unanswered: true };
}

function doubted(result: TrialResult | undefined, doubt: string | undefined): TrialResult | undefined {
  return result && doubt ? { verdict: 'undetermined', detail: `${doubt}. If it does: ${result.detail}` } : result;
}

/** What the API server would send to an entry for this pod, and whether it would. */
function reviewFor(
  { webhook, matches }: PodEntry,
  pod: WholePod,
  { user, groups }: Requester,
): { applies: Match; outbound: Outbound } {
  const { admissionReviewVersions = ['v1'], timeoutSeconds = 10 } = webhook;
  const apiVersion = `admission.k8s.io/${admissionReviewVersions.includes('v1') ? 'v1' : 'v1beta1'}` as const;
  const envelope = { apiVersion, uid: randomUUID() };
  const manifest = { ...pod, apiVersion: 'v1', kind: 'Pod' };
  const review = { ...JSON.parse(reviewOfManifest(manifest, { ...envelope, user, groups })), apiVersion };
  const { namespace = '', labels } = pod.metadata;
  const request = requestOf({ ...POD_CREATION, namespace, user, groups }, { version: 'v1', labels: labels ?? {} });
  const variables = { request: review.request, object: review.request.object, oldObject: null };
  const path = `${enginePathOf(webhook)}?timeout=${timeoutSeconds}s`;
  const headers = ['content-type', 'application/json', 'user-agent', 'blackstart-sweep'];
  const outbound = { path, headers, body: Buffer.from(JSON.stringify(review)), envelope };
  return { applies: matches({ ...request, variables: () => variables }), outbound };
}

/** Applies a reply's patch. False unless all of it applied, and left something that can still be read as a pod. */
function patched(submission: Submission, { parts }: Answer, doubt: string | undefined): boolean {
  const patch = JSON.parse(fromBase64(JSON.parse(Buffer.concat(parts).toString()).response?.patch ?? '') || 'null');
  if (!patch?.length) return true;
  submission.pod = structuredClone(submission.pod);
  submission.doubt ??= doubt;
  return Boolean(
    orNothing(() => applyPatch(submission.pod, patch).every((error) => !error) && submission.pod.metadata),
  );
}

interface EngineTrial {
  /** By default the pod is submitted in the controller's own name. */
  trial(pod: WholePod, by?: Requester): ReturnType<Trial>;
  close(): void;
}

/**
 * Takes a pod through the mirrors' entries as the API server would, and asks the engines itself. A dry run would take
 * the right to create pods, and only an admission policy on every tenant's pod could confine that.
 */
export function engineTrial(api: KubeApi, config: Config, pairs: readonly Pair[]): EngineTrial {
  const itself = user(`system:serviceaccount:${config.namespace}:${CONTROLLER_NAME}`);
  const labels = new Map<string, Labels>();
  const facts = { labelsOf: (name: string) => labels.get(name), boundsTime: true };
  const [mutating, validating] = [entriesOf(pairs, 'mutating', facts), entriesOf(pairs, 'validating', facts)];
  const opened: Transport[] = [];
  const clientFor = remembering(async (engine: EngineConfig) => {
    const own = pairs.filter((pair) => pair.engine === engine);
    const transports = await transportsTo(api, engine, own);
    opened.push(...transports);
    return clientOver(await enforcing(transports, engine, own, config.namespace));
  });

  async function ask(entry: PodEntry, submission: Submission): Promise<TrialResult | undefined> {
    const { name, timeoutSeconds = 10 } = entry.webhook;
    const { applies, outbound } = reviewFor(entry, submission.pod, submission.by);
    if (applies === false) return undefined;
    const doubt = applies === true ? undefined : `whether ${name} applies is unknown: ${applies.unknown}`;
    const reply = await (await clientFor(entry.engine))(outbound, timeoutSeconds * 1000);
    const denial = denialIn(reply);
    if (denial !== undefined) return doubted({ verdict: 'denied', detail: denial.trim() }, doubt ?? submission.doubt);
    if (!reply.ok) return unanswered(entry.engine, reply);
    if (patched(submission, reply, doubt)) return undefined;
    return { verdict: 'undetermined', detail: `the patch from ${name} does not apply to it` };
  }

  /** Resolves with a result if one of the entries ends the pod's way. */
  async function take(entries: readonly PodEntry[], submission: Submission): Promise<TrialResult | undefined> {
    for (const entry of entries) {
      const result = entry.mayMatchIn(submission.pod.metadata.namespace ?? '') && (await ask(entry, submission));
      if (result) return result;
    }
    return undefined;
  }

  async function fillDefaults(submission: Submission): Promise<TrialResult | undefined> {
    try {
      submission.pod = await withDefaults(api, config.namespace, submission.pod);
      return undefined;
    } catch (error) {
      if (!hasStatus(error, 400, 422)) throw error;
      return { verdict: 'undetermined', detail: `it would be invalid once mutated again: ${error.message}` };
    }
  }

  async function trial(pod: WholePod, by = itself): Promise<TrialResult | undefined> {
    const { namespace = '' } = pod.metadata;
    const path = resourcePath('namespaces', undefined, namespace);
    if (!labels.has(namespace)) labels.set(namespace, (await api.get<KubeObject>(path))?.metadata.labels ?? {});
    const submission: Submission = { pod, by };
    const ended =
      (await take(mutating, submission)) ??
      (submission.pod === pod ? undefined : await fillDefaults(submission)) ??
      (await take(validating, submission));
    return ended ?? doubted(resultOfAdmission(comparable(pod), comparable(submission.pod)), submission.doubt);
  }
  const close = (): void => {
    for (const transport of opened) transport.close();
  };
  return { trial, close };
}
