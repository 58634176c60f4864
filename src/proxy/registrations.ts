import type { KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { configurationsPath, WEBHOOK_KINDS, type WebhookConfiguration, type WebhookKind } from '../kube/objects.ts';
import { Watch } from '../kube/watch.ts';
import { pathOf } from '../mirror/names.ts';
import { keysIn } from '../mirror/target.ts';
import type { Callers } from '../verdict/callers.ts';
import type { ReviewRoute } from '../wire/route.ts';

/** The API server may load a new registration a moment before this replica's watch shows it. */
const CATCH_UP_MS = 500;
/** So that strangers cannot hold memory by waiting. */
const MOST_CATCHING_UP = 256;

/** Follows every webhook configuration of the cluster, since one that is made by hand can have any name. */
export class Registrations {
  readonly #callers: Callers;
  readonly #watches: { kind: WebhookKind; watch: Watch<WebhookConfiguration> }[];
  /** Called at each change, for the requests whose path is not known yet. */
  readonly #waiting = new Set<() => void>();

  constructor(api: KubeApi, callers: Callers) {
    this.#callers = callers;
    this.#watches = WEBHOOK_KINDS.map((kind) => ({
      kind,
      watch: new Watch(api, configurationsPath(kind), { changed: () => this.#update() }),
    }));
  }

  /** Whether the first answer is still to come. After an error, paths with a secret are served meanwhile. */
  get reading(): boolean {
    return this.#watches.some(({ watch }) => !watch.synced && !watch.error);
  }

  /** Why a registered path may be unknown here. */
  get error(): string | undefined {
    return this.#watches.find(({ watch }) => watch.error)?.watch.error;
  }

  knows(url: string, route: ReviewRoute): boolean {
    return this.#callers.mayReview(url, route, performance.now());
  }

  /** Whether a path that is not known becomes so within a moment. */
  learns(url: string, route: ReviewRoute): Promise<boolean> {
    return new Promise((resolve) => {
      if (this.#waiting.size >= MOST_CATCHING_UP) return resolve(false);
      const end = (known: boolean): void => {
        clearTimeout(timer);
        this.#waiting.delete(check);
        resolve(known);
      };
      const check = (): void => void (this.knows(url, route) && end(true));
      const timer = setTimeout(end, CATCH_UP_MS, false);
      this.#waiting.add(check);
    });
  }

  stop(): void {
    for (const { watch } of this.#watches) watch.stop();
  }

  #update(): void {
    const all = this.#watches.flatMap(({ kind, watch }) => watch.items.map((object) => ({ kind, object })));
    const paths = all.flatMap(({ object }) => object.webhooks?.map(pathOf) ?? []);
    this.#callers.see(paths, keysIn(new Configurations(all)), performance.now());
    for (const check of this.#waiting) check();
  }
}
