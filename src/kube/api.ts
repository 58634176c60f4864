import { setMaxListeners } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, orNothing } from '../errors.ts';
import { configurationsPath, type KubeObject } from '../objects/kinds.ts';
import { type Configuration, Configurations, type WebhookConfiguration } from '../objects/webhooks.ts';
import { abortable } from '../retry.ts';
import { WEBHOOK_KINDS, type WebhookKind } from '../wire/route.ts';
import { type ClusterOptions, type Credentials, loadCredentials } from './credentials.ts';
import { ApiError, unlessStatus } from './errors.ts';
import { agentFor } from './forward-proxy.ts';

/** A write may spend 34 s in admission. */
const TIMEOUT_MS = 40_000;
/** As many as client-go makes. */
const RETRIES = 10;
const PAGE_SIZE = 250;
/** Lists only metadata, which is a fraction of a pod's size. */
export const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';

export type Query = Record<string, string>;

export interface RequestOptions {
  query?: Query;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** The user to impersonate, unless the kubeconfig names one. */
  as?: string;
  /** Covers every try and the waits between them, but not a login. */
  timeoutMs?: number;
  /** How often to try again when the server asks for that with Retry-After. */
  retries?: number;
  /** A shorter limit on opening the connection, for callers that retry. */
  connectMs?: number;
  signal?: AbortSignal;
}

/** The right to call the API, which can end at any moment. */
export interface Fence {
  /** Ends the calls that are on their way. */
  signal: AbortSignal;
  /** Asked just before each call is sent, since the right can lapse before the signal says so. */
  holds(): boolean;
}

export interface Page<Item> {
  items: Item[];
  metadata: { resourceVersion: string; continue?: string };
}

async function refusal(response: IncomingMessage): Promise<ApiError> {
  const body = await text(response).catch(() => '');
  // A load balancer in front of the API server answers in plain text.
  const { message = body.trim().slice(0, 500), details } = orNothing(() => JSON.parse(body)) ?? {};
  const status = response.statusCode ?? 0;
  const error = new ApiError(status, message || `the API server answered HTTP ${status}`);
  error.details = details ?? {};
  const seconds = response.headers['retry-after'] ?? '';
  if ((status === 429 || status >= 500) && /^\d+$/.test(seconds)) error.retryAfterMs = Number(seconds) * 1000;
  return error;
}

/** No ApiError, which a caller would take for news of the cluster. */
function fencedOff(): Error {
  return new Error('the right to call the API server has ended');
}

/** One try. `spentMs` is how much of the call's time the earlier ones took. */
function send(
  url: URL,
  request: https.RequestOptions,
  options: RequestOptions,
  spentMs: number,
): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const { timeoutMs = TIMEOUT_MS, connectMs, body } = options;
    const outgoing = (url.protocol === 'https:' ? https : http).request(url, request, resolve);
    const giveUp = (limitMs: number, afterMs: number, stillWaiting: () => boolean): void => {
      const timer = setTimeout(() => {
        if (!stillWaiting()) return;
        const error = Object.assign(new Error(`no answer within ${limitMs / 1000} s`), { code: 'ETIMEDOUT' });
        outgoing.destroy(error);
        // A request that is still waiting for a proxy's tunnel has no socket, and reports nothing until it gets one.
        reject(error);
      }, afterMs).unref();
      outgoing.on('close', () => clearTimeout(timer));
    };
    giveUp(timeoutMs, Math.max(timeoutMs - spentMs, 0), () => true);
    if (connectMs) giveUp(connectMs, connectMs, () => outgoing.socket?.connecting ?? true);
    outgoing.on('error', reject);
    // With a string, Node would encode the headers together with it, and garble those that are not ASCII.
    outgoing.end(body === undefined ? undefined : Buffer.from(JSON.stringify(body)));
  });
}

/**
 * The Kubernetes API as raw JSON. The client library's typed calls are not used, because they drop
 * fields that they do not know, open a connection for each call, and have no deadline.
 */
export class KubeApi {
  readonly server: string;
  readonly #credentials: Credentials;
  readonly #agent: http.Agent;
  readonly #fence: Fence | undefined;

  constructor(credentials: Credentials, agent: http.Agent, fence?: Fence) {
    this.#credentials = credentials;
    this.#agent = agent;
    this.#fence = fence;
    this.server = credentials.server;
  }

  static async connect(options: ClusterOptions): Promise<KubeApi> {
    const credentials = await loadCredentials(options);
    return new KubeApi(credentials, await agentFor(new URL(credentials.server), credentials.proxy));
  }

  /** The same API over the same connections, for as long as the fence holds. */
  fenced(fence: Fence): KubeApi {
    // Each call that is on its way listens to the signal.
    setMaxListeners(0, fence.signal);
    return new KubeApi(this.#credentials, this.#agent, fence);
  }

  /** Resolves with a successful response whose body is still to be read. The timeout covers that reading too. */
  async open(method: string, path: string, options: RequestOptions = {}): Promise<IncomingMessage> {
    const url = new URL(this.server + path);
    url.search = new URLSearchParams(options.query).toString();
    const headers = {
      accept: options.accept ?? 'application/json',
      'content-type': options.contentType ?? 'application/json',
      'user-agent': 'blackstart',
    };
    const signals = [options.signal, this.#fence?.signal].filter((each) => each !== undefined);
    const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
    const { timeoutMs = TIMEOUT_MS, retries = RETRIES } = options;
    let startedAt: number | undefined;
    for (let retried = 0; ; retried++) {
      const { options: identity, refused } = await this.#identify(signal);
      if (this.#fence?.holds() === false) throw fencedOff();
      startedAt ??= performance.now();
      const all = { ...(options.as && { 'impersonate-user': options.as }), ...identity.headers, ...headers };
      const request = { ...identity, method, headers: all, signal, agent: this.#agent };
      const response = await this.#reach(send(url, request, options, performance.now() - startedAt), signal);
      if ((response.statusCode ?? 0) < 300) return response;
      const error = await refusal(response);
      if (error.status === 401) refused?.();
      const leftMs = startedAt + timeoutMs - performance.now();
      // A wait that would outlast the call is not begun, so the caller learns the server's reason, and at once.
      if (error.retryAfterMs === undefined || error.retryAfterMs >= leftMs || retried >= retries) throw error;
      await this.#reach(sleep(error.retryAfterMs, undefined, { signal }), signal);
    }
  }

  async request<Body>(
    method: string,
    path: string,
    options?: RequestOptions,
  ): Promise<{ body: Body; warnings: string }> {
    const response = await this.open(method, path, options);
    const body = await this.#reach(text(response).then(JSON.parse));
    return { body, warnings: response.headers.warning ?? '' };
  }

  /** Undefined if there is no such object. */
  async get<Body>(path: string, options?: RequestOptions): Promise<Body | undefined> {
    return (await unlessStatus(this.request<Body>('GET', path, options), 404))?.body;
  }

  async *pages<Item>(path: string, options: RequestOptions = {}): AsyncGenerator<Page<Item>> {
    let next = '';
    do {
      const query = { limit: `${PAGE_SIZE}`, ...options.query, continue: next };
      const { body } = await this.request<Page<Item>>('GET', path, { ...options, query });
      yield { ...body, items: body.items ?? [] };
      next = body.metadata.continue ?? '';
    } while (next);
  }

  /** One page is in memory at a time. */
  async *list<Item>(path: string, options?: RequestOptions): AsyncGenerator<Item> {
    for await (const page of this.pages<Item>(path, options)) yield* page.items;
  }

  async listAll<Item>(path: string, options?: RequestOptions): Promise<Item[]> {
    const items: Item[] = [];
    for await (const page of this.pages<Item>(path, options)) items.push(...page.items);
    return items;
  }

  /** By the API server's clock, which stamps the objects. In milliseconds, rounded down to the second. */
  async now(): Promise<number> {
    const response = await this.open('GET', '/version');
    return Date.parse(response.resume().headers.date ?? '') || Date.now();
  }

  /** The cluster's webhook configurations. */
  async configurations(kinds: readonly WebhookKind[] = WEBHOOK_KINDS): Promise<Configurations> {
    const all: Configuration[] = [];
    for (const kind of kinds)
      for await (const object of this.list<WebhookConfiguration>(configurationsPath(kind))) all.push({ kind, object });
    return new Configurations(all);
  }

  /** Replaces the object if it has a resourceVersion, which makes a concurrent change a 409, and otherwise creates it. */
  async save<Body extends KubeObject>(collection: string, object: Body, options?: RequestOptions): Promise<Body> {
    const { name, resourceVersion } = object.metadata;
    const [method, path] = resourceVersion
      ? ['PUT', `${collection}/${encodeURIComponent(name)}`]
      : ['POST', collection];
    return (await this.request<Body>(method, path, { ...options, body: object })).body;
  }

  async patch<Body>(path: string, body: object): Promise<Body> {
    return (await this.request<Body>('PATCH', path, { body, contentType: 'application/merge-patch+json' })).body;
  }

  async delete(path: string): Promise<void> {
    await unlessStatus(this.request('DELETE', path), 404);
  }

  close(): void {
    this.#agent.destroy();
  }

  async #identify(signal: AbortSignal | undefined): ReturnType<Credentials['forCall']> {
    try {
      return await this.#credentials.forCall(signal);
    } catch (error) {
      if (signal?.aborted) throw this.#unreachable(error);
      throw new ApiError(401, `cannot get credentials for ${this.server}: ${messageOf(error)}`, error);
    }
  }

  #reach<Value>(step: Promise<Value>, signal?: AbortSignal): Promise<Value> {
    return abortable(step, signal).catch((error: unknown) => Promise.reject(this.#unreachable(error)));
  }

  #unreachable(error: unknown): Error {
    if (this.#fence?.signal.aborted) return fencedOff();
    const { proxy } = this.#credentials;
    const route = proxy ? `${this.server} through the proxy ${proxy.host}` : this.server;
    return new ApiError(0, `cannot reach the API server at ${route}: ${messageOf(error)}`, error);
  }
}
