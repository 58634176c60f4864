import { randomUUID } from 'node:crypto';
import type { Canary, EngineConfig } from '../config/config.ts';
import type { Fault } from '../verdict/fault.ts';
import { deniesCanary, passesCanary, showsLife } from '../verdict/probe.ts';
import { InvalidReview, readKind } from '../wire/review.ts';
import { type Manifest, type ObjectKind, reviewOfManifest } from '../wire/synthetic.ts';
import type { Outbound, Result } from './call.ts';

/** What is known of one of an engine's webhooks. */
export interface KnownWebhook {
  validating: boolean;
  path: string;
  timeoutMs: number;
  /** One that its rules name, unless they name everything. */
  kind?: ObjectKind;
}

export type Ask = (request: Outbound) => Promise<Result>;
export type Finding = { ok: true; enforcing?: boolean } | ({ ok: false } & Fault);

interface Subject extends ObjectKind {
  path: string;
}

const MOST_PATHS = 16;
const CONFIG_MAP: ObjectKind = { apiVersion: 'v1', kind: 'ConfigMap', resource: 'configmaps' };
const POD: ObjectKind = { apiVersion: 'v1', kind: 'Pod', resource: 'pods' };
const PROBE_NAME = 'blackstart-probe';

function synthetic(path: string, object: Manifest, resource: string | undefined, timeoutMs: number): Outbound {
  const envelope = { apiVersion: 'admission.k8s.io/v1', uid: randomUUID() } as const;
  const body = Buffer.from(reviewOfManifest(object, { uid: envelope.uid, user: PROBE_NAME, resource }));
  const headers = ['content-type', 'application/json', 'user-agent', PROBE_NAME];
  return { path: `${path}?timeout=${Math.ceil(timeoutMs / 1000)}s`, headers, body, envelope };
}

/** Chooses what an engine's endpoints are asked. It tries each candidate in turn, and keeps the first that works. */
export class Prober {
  webhooks: readonly KnownWebhook[] = [];
  /** The last probe was turned down, so the path and kind of a request that is answered would help. */
  wantsHint = false;
  #engine: EngineConfig;
  readonly #proxyNamespace: string;
  readonly #turnedDown: (path: string, cause: string) => void;
  #proven: Subject | undefined;
  #hint: Subject | undefined;
  #turn = 0;

  constructor(engine: EngineConfig, proxyNamespace: string, turnedDown: (path: string, cause: string) => void) {
    this.#engine = engine;
    this.#proxyNamespace = proxyNamespace;
    this.#turnedDown = turnedDown;
  }

  reconfigure(engine: EngineConfig): void {
    if (engine.probePath !== this.#engine.probePath) this.#proven = undefined;
    this.#engine = engine;
  }

  /** Returns whether there is something new to try. */
  takeHint({ path, body }: Outbound): boolean {
    this.wantsHint = false;
    try {
      const hint = { ...readKind(body), path: path.split('?')[0] as string };
      if (hint.path === this.#hint?.path && hint.resource === this.#hint.resource) return false;
      this.#hint = hint;
      this.#turn = 0;
      return true;
    } catch (error) {
      if (error instanceof InvalidReview) return false;
      throw error;
    }
  }

  async probe(ask: Ask, withCanary: boolean, timeoutMs: number): Promise<Finding> {
    const { canary } = this.#engine;
    return (withCanary && canary && (await this.#tryCanary(ask, canary, timeoutMs))) || this.#tryProbe(ask, timeoutMs);
  }

  #candidates(): Subject[] {
    const { probePath, type } = this.#engine;
    const webhooks = this.webhooks.slice(0, MOST_PATHS);
    const named = webhooks.map(({ path, kind }) => ({ ...(kind ?? CONFIG_MAP), path: probePath ?? path }));
    const path = probePath ?? webhooks[0]?.path ?? '/';
    const usual = [CONFIG_MAP, POD].map((kind) => ({ ...kind, path }));
    // Kyverno and Gatekeeper take any kind, and a ConfigMap meets the fewest policies.
    return [...(this.#hint ? [this.#hint] : []), ...(type === 'generic' ? [...named, ...usual] : usual.slice(0, 1))];
  }

  #nextCandidate(): Subject {
    const candidates = this.#candidates();
    return candidates[this.#turn++ % candidates.length] as Subject;
  }

  async #tryProbe(ask: Ask, timeoutMs: number): Promise<Finding> {
    const proven = this.#proven !== undefined;
    const subject = this.#proven ?? this.#nextCandidate();
    const { path, apiVersion, kind, resource } = subject;
    // The engine's own namespace is exempt from most policies, so probes raise no violations.
    const metadata = { name: PROBE_NAME, namespace: this.#engine.namespace ?? this.#proxyNamespace };
    const spec = kind === POD.kind ? { spec: { containers: [{ name: PROBE_NAME, image: PROBE_NAME }] } } : {};
    const result = await ask(synthetic(path, { apiVersion, kind, metadata, ...spec }, resource, timeoutMs));
    if (result.ok || result.denial !== undefined) {
      this.#proven = subject;
      this.wantsHint = false;
      return { ok: true };
    }
    const configured = path === this.#engine.probePath;
    if (!showsLife(result, { configured, proven })) return result;
    if (this.#proven === subject) this.#proven = undefined;
    this.wantsHint = this.#proven === undefined;
    if (configured && result.status === 404) this.#turnedDown(path, result.cause);
    return { ok: true };
  }

  /** Undefined if the engine gave only errors, which may be its opinion of the canary alone. */
  async #tryCanary(ask: Ask, canary: Canary, timeoutMs: number): Promise<Finding | undefined> {
    const known = [...new Set(this.webhooks.filter(({ validating }) => validating).map(({ path }) => path))];
    const fallback = (this.#proven ?? (this.#candidates()[0] as Subject)).path;
    const paths = canary.path ? [canary.path] : known.length > 0 ? known.slice(0, MOST_PATHS) : [fallback];
    const asked = paths.map((path) => ask(synthetic(path, canary.object, canary.resource, timeoutMs)));
    const denied = new Promise<undefined>((resolve) => {
      for (const each of asked)
        void each.then((reply) => deniesCanary(reply, canary.messageContains) && resolve(undefined));
    });
    const replies = await Promise.race([denied, Promise.all(asked)]);
    if (!replies) return { ok: true, enforcing: true };
    if (replies.some(passesCanary)) return { ok: true, enforcing: replies.every(passesCanary) ? false : undefined };
    return replies.find((reply) => !reply.ok && reply.kind !== 'reply' && reply.kind !== 'reset');
  }
}
