import { join } from 'node:path';
import type { Json } from './api.ts';
import { succeeded } from './blackstart.ts';
import type { Cluster } from './cluster.ts';

const chart = join(import.meta.dirname, '../engine/charts/objects');

/** Puts objects of a test under Helm, which then manages their fields. */
export class ObjectsRelease {
  readonly #cluster: Cluster;
  readonly #name: string;
  #objects: Json[] = [];

  constructor(cluster: Cluster, name: string) {
    this.#cluster = cluster;
    this.#name = name;
  }

  add(...objects: (Json | Json[])[]): Promise<void> {
    this.#objects.push(...objects.flat());
    return this.upgrade();
  }

  /** With a change to each webhook, if one is given. It throws on a conflict with another manager. */
  async upgrade(change: Json = {}): Promise<void> {
    this.#objects = this.#objects.map((each) =>
      each.webhooks ? { ...each, webhooks: each.webhooks.map((webhook: Json) => ({ ...webhook, ...change })) } : each,
    );
    const values = this.#cluster.writeFile(`${this.#name}-objects.json`, { objects: this.#objects });
    const flags = ['--install', '--take-ownership', '--disable-openapi-validation', `--values=${values}`];
    succeeded(await this.#cluster.helm('upgrade', this.#name, chart, ...flags));
  }
}
