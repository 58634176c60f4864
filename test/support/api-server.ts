import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { KubeApi } from '../../src/kube/api.ts';
import { kubeconfigFor } from './kubeconfig.ts';
import { leaf } from './pki.ts';

const PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?$/;

export const refusal = (status, message) => ({ status, body: { message } });

/** A reply that is never sent. */
export const never = () => new Promise(() => {});

function hasLabels(query, { metadata: { labels = {} } }) {
  const terms = query.get('labelSelector')?.split(',') ?? [];
  return terms.every((term) => {
    const [, not, key, value] = /^(!?)([^=]+)(?:=(.*))?$/.exec(term);
    return (value === undefined ? key in labels : labels[key] === value) !== Boolean(not);
  });
}

function hasFields(query, object) {
  const terms = query.get('fieldSelector')?.split(',') ?? [];
  return terms.every((term) => {
    const [, path, not, value] = /^([\w.]+)(!?)=(.*)$/.exec(term);
    return (path.split('.').reduce((inner, key) => inner?.[key], object) === value) !== Boolean(not);
  });
}

/** Objects by resource, with the API server's optimistic locking and selectors. */
class Store {
  #objects = new Map();
  #history = [];
  #watchers = new Set();

  get(resource, name, namespace = '') {
    return this.#objects.get(`${resource}/${namespace}/${name}`);
  }

  /** Stores an object whatever is there. */
  put(resource, object) {
    const metadata = { uid: randomUUID(), ...object.metadata, resourceVersion: `${this.#history.length + 1}` };
    const stored = { ...object, metadata };
    const key = `${resource}/${metadata.namespace ?? ''}/${metadata.name}`;
    this.#objects.set(key, stored);
    return this.#announce('MODIFIED', key, stored);
  }

  #delete(resource, object) {
    const key = `${resource}/${object.metadata.namespace ?? ''}/${object.metadata.name}`;
    this.#objects.delete(key);
    const metadata = { ...object.metadata, resourceVersion: `${this.#history.length + 1}` };
    return this.#announce('DELETED', key, { ...object, metadata });
  }

  #announce(type, key, object) {
    this.#history.push({ type, key, object });
    for (const watcher of this.#watchers) watcher(this.#history.at(-1));
    return object;
  }

  watch(call, response) {
    const send = ({ type, key, object }) => {
      if (this.#inList(call, key, object)) response.write(`${JSON.stringify({ type, object })}\n`);
    };
    response.flushHeaders();
    this.#history.slice(Number(call.query.get('resourceVersion'))).forEach(send);
    this.#watchers.add(send);
    const end = setTimeout(() => response.end(), call.query.get('timeoutSeconds') * 1000);
    response.on('close', () => {
      clearTimeout(end);
      this.#watchers.delete(send);
    });
  }

  answer(call) {
    const { method, resource, namespace, name, query, body } = call;
    if (query.has('dryRun')) return { body };
    if (method === 'GET' && !name) return { body: this.#list(call) };
    const current = this.get(resource, name ?? body.metadata.name, namespace);
    if (name && !current) return refusal(404, 'not found');
    if (method === 'GET') return { body: current };
    if (method === 'DELETE') return { body: this.#delete(resource, current) };
    if (!['POST', 'PUT'].includes(method)) return refusal(405, `${method} is not supported`);
    if (current?.metadata.resourceVersion !== body.metadata.resourceVersion) return refusal(409, 'conflict');
    return { body: this.put(resource, { ...body, metadata: { ...body.metadata, namespace } }) };
  }

  #inList({ resource, namespace, query }, key, object) {
    return (
      key.startsWith(namespace ? `${resource}/${namespace}/` : `${resource}/`) &&
      hasFields(query, object) &&
      hasLabels(query, object)
    );
  }

  #list(call) {
    const found = [...this.#objects].filter(([key, object]) => this.#inList(call, key, object));
    // The items of a list have no kind.
    const items = found.map(([, { kind: _kind, apiVersion: _version, ...item }]) => item);
    return { items, metadata: { resourceVersion: `${this.#history.length}` } };
  }
}

/**
 * An API server on a real socket, for what a real one cannot be made to do on cue. Assign to `intercept` at any time: it
 * gets each call and `proceed`, which carries the call out, and returns the reply.
 */
export async function startApiServer() {
  const store = new Store();
  const server = createServer(leaf, async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url, 'https://api');
    const [, namespace, resource, name] = PATH.exec(pathname) ?? [];
    const sent = await text(request).catch(() => undefined);
    if (sent === undefined) return;
    const user = request.headers.authorization.replace('Bearer ', '');
    const call = {
      user,
      method: request.method,
      pathname,
      resource,
      namespace,
      name,
      query,
      body: sent && JSON.parse(sent),
    };
    if (query.has('watch')) return store.watch(call, response);
    response.on('close', () => Object.assign(call, { closed: true }));
    fake.calls.push(Object.assign(call, { at: performance.now() }));
    const { status = 200, headers, body, text: plain } = await fake.intercept(call, () => store.answer(call));
    response.writeHead(status, headers).end(plain ?? JSON.stringify(body));
  });
  // As the real one's. After Node's 5 s, a test that had computed for so long would find its connection reset.
  server.keepAliveTimeout = 90_000;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const kubeconfig = (token = 'test') => kubeconfigFor(`https://127.0.0.1:${server.address().port}`, { token });
  const fake = {
    store,
    calls: [],
    intercept: (_call, proceed) => proceed(),
    kubeconfig,
    dropConnections: () => server.closeAllConnections(),
    connect: (user) => KubeApi.connect({ kubeconfig: kubeconfig(user) }),
  };
  return fake;
}

/** Stores manifests, each under the resource of its kind. */
export function putAll({ store }, objects) {
  for (const object of objects.flat(2)) store.put(`${object.kind.toLowerCase()}s`, object);
}
