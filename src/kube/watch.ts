import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../errors.ts';
import { idOf, type KubeObject } from '../objects/kinds.ts';
import type { KubeApi, Query, RequestOptions } from './api.ts';
import { ApiError, hasStatus } from './errors.ts';

export interface WatchOptions<Item = KubeObject> {
  query?: Query;
  /** Also called when the first list arrives, and when a list or a watch fails. */
  changed?(): void;
  /** The server is asked to end each watch after this long. One that outlasts it by a third has gone silent. */
  seconds?: number;
  /** What to keep of each object, where there are many. */
  keep?(item: Item): Item;
}

export const byName = (name: string): Query => ({ fieldSelector: `metadata.name=${name}` });

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 1000;
/** The API server's own Retry-After stays below this. A gateway that asks for hours must not blind the watch as long. */
const LONGEST_PAUSE_MS = 60_000;
/** A connection to a ClusterIP that was begun before kube-proxy wrote its rules never completes. */
const CONNECT_MS = 2000;

interface WatchEvent<Item> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  object: Item & { message?: string; code?: number; details?: { retryAfterSeconds?: number } };
}

/** A live copy of a collection. It starts over after any error but a 429, and keeps what it last knew in the meantime. */
export class Watch<Item extends KubeObject> {
  /** Whether it has ever been listed. */
  synced = false;
  /** Why it is out of touch, while it is. */
  error: string | undefined;
  readonly #api: KubeApi;
  readonly #path: string;
  readonly #options: WatchOptions<Item>;
  readonly #stopped = new AbortController();
  #items = new Map<string, Item>();
  /** Where to resume. Undefined if a list is needed first. */
  #version: string | undefined;

  constructor(api: KubeApi, path: string, options: WatchOptions<Item>) {
    this.#api = api;
    this.#path = path;
    this.#options = options;
    void this.#run();
  }

  get current(): boolean {
    return this.synced && !this.error;
  }

  get items(): Item[] {
    return [...this.#items.values()];
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopped;
    for (let retryMs = FIRST_RETRY_MS; !signal.aborted; retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS)) {
      try {
        this.#version ??= await this.#list();
        while (!signal.aborted) {
          // A server that ends every watch at once must not be asked in a tight loop.
          await Promise.all([this.#follow(this.#version), sleep(FIRST_RETRY_MS)]);
          retryMs = FIRST_RETRY_MS;
        }
      } catch (error) {
        // A list is the last thing to ask of a server that is shedding load.
        if (!hasStatus(error, 429)) this.#version = undefined;
        const askedMs = Math.min((error instanceof ApiError && error.retryAfterMs) || 0, LONGEST_PAUSE_MS);
        this.error = messageOf(error);
        this.#notify();
        await sleep(Math.max(retryMs, askedMs), undefined, { signal }).catch(() => undefined);
      }
    }
  }

  get #seconds(): number {
    return this.#options.seconds ?? 15;
  }

  #request(query: Query = {}): RequestOptions {
    return {
      query: { ...this.#options.query, ...query },
      signal: this.#stopped.signal,
      timeoutMs: (this.#seconds * 4000) / 3,
      connectMs: CONNECT_MS,
    };
  }

  async #list(): Promise<string> {
    const items = new Map<string, Item>();
    let version = '';
    for await (const page of this.#api.pages<Item>(this.#path, this.#request())) {
      for (const item of page.items) items.set(idOf(item), this.#options.keep?.(item) ?? item);
      version = page.metadata.resourceVersion;
    }
    this.#items = items;
    this.synced = true;
    this.error = undefined;
    this.#notify();
    return version;
  }

  async #follow(resourceVersion: string): Promise<void> {
    const query = { watch: 'true', allowWatchBookmarks: 'true', resourceVersion, timeoutSeconds: `${this.#seconds}` };
    // Waiting within the call would use up the time that the watch is meant to last.
    const response = await this.#api.open('GET', this.#path, { ...this.#request(query), retries: 0 });
    if (this.error !== undefined) {
      this.error = undefined;
      this.#notify();
    }
    let partial = '';
    for await (const chunk of response.setEncoding('utf8')) {
      // Only the chunk is searched: a large object comes in hundreds, and each would copy all before it.
      const lines = chunk.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop() as string;
      for (const line of lines) this.#version = this.#apply(JSON.parse(line));
    }
  }

  #apply({ type, object }: WatchEvent<Item>): string {
    // This is how a 410 arrives.
    if (type === 'ERROR') {
      const error = new ApiError(object.code ?? 500, object.message ?? 'the watch failed');
      error.retryAfterMs = (object.details?.retryAfterSeconds ?? 0) * 1000;
      throw error;
    }
    if (type === 'DELETED') this.#items.delete(idOf(object));
    else if (type !== 'BOOKMARK') this.#items.set(idOf(object), this.#options.keep?.(object) ?? object);
    if (type !== 'BOOKMARK') this.#notify();
    return object.metadata.resourceVersion as string;
  }

  #notify(): void {
    if (!this.#stopped.signal.aborted) this.#options.changed?.();
  }
}
