import { once } from 'node:events';
import type { ClientRequest } from 'node:http';
import { Agent, type AgentOptions, request } from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';

// biome-ignore lint/suspicious/noExplicitAny: tests read and write objects of every kind
export type Json = any;

export interface Reply {
  status: number;
  /** Parsed if it is JSON, otherwise text. */
  body: Json;
  warnings: string[];
}

const patchTypes = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
  apply: 'application/apply-patch+yaml',
};

const ANSWER_MS = 65_000;

type Headers = Record<string, string | string[]>;

function expectSuccess(what: string, { status, body }: Reply): Json {
  if (status >= 300) throw new Error(`${what} gave ${status}: ${body.message ?? body}`);
  return body;
}

/** A thin client that shows what kubectl hides. Only `read`, `list` and `apply` throw on a refusal. */
export class Api {
  readonly #url: string;
  readonly #agent: Agent;
  readonly #headers: Headers;
  readonly #discovery = new Map<string, Json[]>();

  constructor(url: string, tls: AgentOptions | Agent, headers: Headers = {}) {
    this.#url = url;
    this.#agent = tls instanceof Agent ? tls : new Agent({ ...tls, keepAlive: true });
    this.#headers = headers;
  }

  /** Impersonates a user, whom RBAC must still allow. The group `system:masters` may do anything. */
  as(user: string, groups: string[] = []): Api {
    return new Api(this.#url, this.#agent, { 'impersonate-user': user, 'impersonate-group': groups });
  }

  request(method: string, path: string, body?: Json, contentType = 'application/json'): Promise<Reply> {
    const payload = body === undefined ? '' : JSON.stringify(body);
    const headers = { ...this.#headers, 'content-type': contentType, 'content-length': Buffer.byteLength(payload) };
    return new Promise((resolve, reject) => {
      request(this.#url + path, { method, headers, agent: this.#agent }, (response) => {
        const isJson = response.headers['content-type']?.startsWith('application/json');
        const warnings = (response.headersDistinct.warning ?? []).map((line) => JSON.parse(line.replace('299 - ', '')));
        text(response)
          .then((raw) => ({ status: response.statusCode as number, body: isJson ? JSON.parse(raw) : raw, warnings }))
          .then(resolve, reject);
      })
        // The agent's time limit is for connecting. An answer may take as long as the API server allows.
        .on('socket', (socket) => {
          const connected = () => socket.setTimeout(ANSWER_MS);
          if (socket.connecting) socket.once('connect', connected);
          else connected();
        })
        .on('timeout', function (this: ClientRequest) {
          this.destroy(new Error(`${method} ${this.host}${path} timed out`));
        })
        .on('error', reject)
        .end(payload);
    });
  }

  /** Yields the events of one watch, starting with the objects that exist, until it ends or `signal` aborts it. */
  async *watch(path: string, signal?: AbortSignal): AsyncGenerator<{ type: string; object: Json }> {
    const url = new URL(this.#url + path);
    url.searchParams.set('watch', 'true');
    const call = request(url, { headers: this.#headers, agent: this.#agent, signal }).end();
    // A failure after the response has begun also ends the response, which is where it is noticed.
    call.on('error', () => {});
    const [input] = await once(call, 'response');
    try {
      if (input.statusCode !== 200) throw new Error(`Watching ${path} gave ${input.statusCode}: ${await text(input)}`);
      // The interface passes on the response's errors even after the loop has left it.
      for await (const line of createInterface({ input }).on('error', () => {})) yield JSON.parse(line);
    } finally {
      call.destroy();
    }
  }

  get(path: string): Promise<Reply> {
    return this.request('GET', path);
  }

  post(path: string, body: Json): Promise<Reply> {
    return this.request('POST', path, body);
  }

  put(path: string, body: Json): Promise<Reply> {
    return this.request('PUT', path, body);
  }

  patch(path: string, body: Json, type: keyof typeof patchTypes = 'merge'): Promise<Reply> {
    return this.request('PATCH', path, body, patchTypes[type]);
  }

  delete(path: string): Promise<Reply> {
    return this.request('DELETE', path);
  }

  async create(object: Json, { dryRun = false } = {}): Promise<Reply> {
    return this.post(`${await this.#collectionOf(object)}${dryRun ? '?dryRun=All' : ''}`, object);
  }

  async read(path: string): Promise<Json> {
    return expectSuccess(`GET ${path}`, await this.get(path));
  }

  async list(path: string): Promise<Json[]> {
    return (await this.read(path)).items;
  }

  /** Server-side apply, in order. */
  async apply(...objects: (Json | Json[])[]): Promise<void> {
    for (const object of objects.flat()) {
      const path = await this.pathOf(object);
      expectSuccess(`Applying ${path}`, await this.patch(`${path}?fieldManager=test&force=true`, object, 'apply'));
    }
  }

  async pathOf(object: Json): Promise<string> {
    return `${await this.#collectionOf(object)}/${object.metadata.name}`;
  }

  async #collectionOf({ apiVersion, kind, metadata }: Json): Promise<string> {
    const base = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
    const find = () => this.#discovery.get(base)?.find((entry) => entry.kind === kind && !entry.name.includes('/'));
    if (!find()) this.#discovery.set(base, (await this.get(base)).body.resources);
    const resource = find();
    if (!resource) throw new Error(`The API server does not serve ${kind} in ${apiVersion}. Is its CRD established?`);
    return `${base}${resource.namespaced ? `/namespaces/${metadata.namespace ?? 'default'}` : ''}/${resource.name}`;
  }

  close(): void {
    this.#agent.destroy();
  }
}
