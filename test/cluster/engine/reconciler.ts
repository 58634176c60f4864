import { setTimeout as sleep } from 'node:timers/promises';
import type { Api, Json, Reply } from '../support/api.ts';

export const registration = '/apis/admissionregistration.k8s.io/v1';

type Task = () => Promise<void>;

export function report(error: Error): void {
  console.error(error.message);
}

/** As a Go client does. The API server takes an empty list for a change, so each write would bring on the next. */
function withoutEmptyLists(object: Json): Json {
  return JSON.parse(JSON.stringify(object, (_, value) => (Array.isArray(value) && !value.length ? undefined : value)));
}

/** Creates or replaces an object. A conflict is no error, since the write that caused it brings another turn. */
export async function overwrite(api: Api, collection: string, current: Reply, object: Json): Promise<void> {
  const metadata = { ...object.metadata, resourceVersion: current.body.metadata?.resourceVersion };
  const next = withoutEmptyLists({ ...object, metadata });
  const { status, body } = await (current.status === 404
    ? api.post(collection, next)
    : api.put(`${collection}/${metadata.name}`, next));
  if (status >= 300 && status !== 409) throw new Error(`Writing ${metadata.name} gave ${status}: ${body.message}`);
}

/** Runs tasks one at a time, on changes and on timers. A task that fails is logged. */
export class Reconciler {
  readonly #api: Api;
  readonly #stopping = new AbortController();
  #queue: Promise<void> = Promise.resolve();

  constructor(api: Api) {
    this.#api = api;
  }

  onChange(paths: string[], task: Task): void {
    for (const path of paths) {
      this.#repeat(500, async () => {
        for await (const _ of this.#api.watch(path, this.#stopping.signal)) this.#enqueue(task);
      });
    }
  }

  /** Starts at once. */
  every(milliseconds: number, task: Task): void {
    this.#repeat(milliseconds, () => this.#enqueue(task));
  }

  /** Resolves when the task that is running has ended. */
  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#queue;
  }

  async #repeat(pause: number, task: Task): Promise<void> {
    while (!this.#stopping.signal.aborted) {
      await task().catch((error) => this.#stopping.signal.aborted || report(error));
      await sleep(pause);
    }
  }

  #enqueue(task: Task): Promise<void> {
    this.#queue = this.#queue.then(() => (this.#stopping.signal.aborted ? undefined : task())).catch(report);
    return this.#queue;
  }
}
