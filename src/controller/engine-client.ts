import { randomInt } from 'node:crypto';
import type { Config, EngineConfig } from '../config/config.ts';
import { engineMaterial } from '../config/settings.ts';
import type { KubeApi } from '../kube/api.ts';
import { type EndpointSlice, type Service, serviceUrls, slicesOf } from '../kube/endpoints.ts';
import { resourcePath } from '../kube/kinds.ts';
import { engineTrust, type Pair } from '../mirror/source.ts';
import type { Outbound, Result } from '../proxy/call.ts';
import { knownWebhooks } from '../proxy/discovery.ts';
import { type Link, TlsLink } from '../proxy/link.ts';
import { Prober, synthetic } from '../proxy/prober.ts';
import { cannotCheck } from '../recovery/trial.ts';
import { deniesCanary } from '../verdict/probe.ts';
import { DEFAULT_TIMEOUT_MS } from '../wire/route.ts';

const unheeded = (): void => undefined;

async function linksTo(api: KubeApi, engine: EngineConfig, pairs: readonly Pair[]): Promise<Link[]> {
  const material = engineMaterial(engine);
  const events = { opened: unheeded, lost: unheeded };
  if (!engine.service)
    return [new TlsLink(engine.url as string, { ...material, servername: engine.serverName }, events)];
  const { namespace, name, port } = engine.service;
  const { path, query } = slicesOf(engine.service);
  const service = await api.get<Service>(resourcePath('services', namespace, name));
  const urls = serviceUrls(service, port, await api.listAll<EndpointSlice>(path, { query }));
  if (urls.length === 0) throw cannotCheck(`engine "${engine.name}" has no ready endpoint`);
  const servername = engine.serverName ?? `${name}.${namespace}.svc`;
  const trust = { ...material, ca: material.ca ?? (engineTrust(pairs) || undefined), servername };
  return urls.map((url) => new TlsLink(url, trust, events));
}

function askAt(link: Link, request: Outbound, timeoutMs: number): Promise<Result> {
  return new Promise((resolve) => {
    const call = link.send(request, (result) => {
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
async function enforcing(links: Link[], engine: EngineConfig, pairs: readonly Pair[], home: string): Promise<Link[]> {
  const { canary } = engine;
  if (!canary || links.length === 1) return links;
  const prober = new Prober(engine, home, unheeded);
  prober.webhooks = pairs.flatMap(knownWebhooks);
  for (const link of links) {
    for (const path of prober.canaryPaths()) {
      const request = synthetic(path, canary.object, { resource: canary.resource }, DEFAULT_TIMEOUT_MS);
      const reply = await askAt(link, request, DEFAULT_TIMEOUT_MS);
      if (deniesCanary(reply, canary.messageContains)) return [link];
      if (!reply.ok && reply.status === undefined) break;
    }
  }
  return links;
}

/** The controller's own way to an engine, for the length of one sweep. It keeps to one endpoint until that fails. */
export class EngineClient {
  readonly #links: Link[];
  readonly #usable: Link[];
  #turn: number;

  private constructor(links: Link[], usable: Link[]) {
    this.#links = links;
    this.#usable = usable;
    this.#turn = randomInt(usable.length);
  }

  static async open(api: KubeApi, config: Config, engine: EngineConfig, pairs: readonly Pair[]): Promise<EngineClient> {
    const links = await linksTo(api, engine, pairs);
    return new EngineClient(links, await enforcing(links, engine, pairs, config.namespace));
  }

  async ask(request: Outbound, timeoutMs: number): Promise<Result> {
    const result = await askAt(this.#usable[this.#turn % this.#usable.length] as Link, request, timeoutMs);
    if (!result.ok) this.#turn++;
    return result;
  }

  close(): void {
    for (const link of this.#links) link.close();
  }
}
