import { setMaxListeners } from 'node:events';
import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import type { KubeConfig } from '@kubernetes/client-node';
import { messageOf, UserError } from '../errors.ts';
import { type ClusterOptions, loadCredentials } from './credentials.ts';
import type { KubeObject } from './objects.ts';

/** A write may spend 34 s in admission. */
const TIMEOUT_MS = 40_000;
const PAGE_SIZE = 250;
/** Lists only metadata, which is a fraction of a pod's size. */
export const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';

/** The API server's refusal, or with status 0 the failure to reach it, whose `cause` is the socket's error. */
export class ApiError extends UserError {
  readonly status: number;

  constructor(status: number, message: string, cause?: unknown) {
    super(message);
    this.status = status;
    this.cause = cause;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

export type Query = Record<string, string>;

export interface RequestOptions {
  query?: Query;
  body?: unknown;
  contentType?: string;
  accept?: string;
  timeoutMs?: number;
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
  let message = body.trim().slice(0, 500);
  try {
    message = JSON.parse(body).message ?? message;
  } catch {
    // A load balancer in front of the API server answers in plain text.
  }
  return new ApiError(response.statusCode ?? 0, message || `the API server answered HTTP ${response.statusCode}`);
}

/** No ApiError, which a caller would take for news of the cluster. */
function fencedOff(): Error {
  return new Error('the right to call the API server has ended');
}

function giveUpAfter(ms: number, request: ClientRequest, stillWaiting: () => boolean): void {
  const timer = setTimeout(() => {
    if (!stillWaiting()) return;
    request.destroy(Object.assign(new Error(`no answer within ${ms / 1000} s`), { code: 'ETIMEDOUT' }));
  }, ms).unref();
  request.on('close', () => clearTimeout(timer));
}

/**
 * The Kubernetes API as raw JSON. The client library supplies credentials; its typed calls are not used, because they
 * drop fields that they do not know, open a connection for each call, and have no deadline.
 */
export class KubeApi {
  readonly server: string;
  readonly #credentials: KubeConfig;
  readonly #agent: https.Agent;
  readonly #fence: Fence | undefined;

  constructor(credentials: KubeConfig, agent = new https.Agent({ keepAlive: true, timeout: 30_000 }), fence?: Fence) {
    this.#credentials = credentials;
    this.#agent = agent;
    this.#fence = fence;
    this.server = (credentials.getCurrentCluster()?.server ?? '').replace(/\/+$/, '');
  }

  static async connect(options: ClusterOptions): Promise<KubeApi> {
    return new KubeApi(await loadCredentials(options));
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
    const request: https.RequestOptions = { method, headers, signal };
    try {
      await this.#credentials.applyToHTTPSOptions(request);
    } catch (error) {
      throw new ApiError(401, `cannot get credentials for ${this.server}: ${messageOf(error)}`, error);
    }
    if (this.#fence?.holds() === false) throw fencedOff();
    const secure = url.protocol === 'https:';
    if (secure && !this.#credentials.getCurrentCluster()?.proxyUrl) request.agent = this.#agent;

    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const timeoutMs = options.timeoutMs ?? TIMEOUT_MS;
      const outgoing = (secure ? https : http).request(url, request, resolve);
      giveUpAfter(timeoutMs, outgoing, () => true);
      if (options.connectMs) giveUpAfter(options.connectMs, outgoing, () => outgoing.socket?.connecting ?? false);
      outgoing.on('error', (error) => reject(this.#unreachable(error)));
      outgoing.end(options.body === undefined ? undefined : JSON.stringify(options.body));
    });
    if ((response.statusCode ?? 0) >= 300) throw await refusal(response);
    return response;
  }

  async request<Body>(
    method: string,
    path: string,
    options?: RequestOptions,
  ): Promise<{ body: Body; warnings: string }> {
    const response = await this.open(method, path, options);
    try {
      return { body: JSON.parse(await text(response)), warnings: response.headers.warning ?? '' };
    } catch (error) {
      throw this.#unreachable(error);
    }
  }

  /** Undefined if there is no such object. */
  async get<Body>(path: string, options?: RequestOptions): Promise<Body | undefined> {
    return (await this.#unlessMissing(this.request<Body>('GET', path, options)))?.body;
  }

  async *pages<Item>(path: string, options: RequestOptions = {}): AsyncGenerator<Page<Item>> {
    let next = '';
    do {
      const query = { ...options.query, limit: `${PAGE_SIZE}`, continue: next };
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
    await this.#unlessMissing(this.request('DELETE', path));
  }

  close(): void {
    this.#agent.destroy();
  }

  async #unlessMissing<Value>(pending: Promise<Value>): Promise<Value | undefined> {
    try {
      return await pending;
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  #unreachable(error: unknown): Error {
    if (this.#fence?.signal.aborted) return fencedOff();
    return new ApiError(0, `cannot reach the API server at ${this.server}: ${messageOf(error)}`, error);
  }
}
