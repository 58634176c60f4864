import type { KubeApi } from '../kube/api.ts';
import { Watch } from '../kube/watch.ts';
import { configurationsPath } from '../objects/kinds.ts';
import { Configurations, pathOf, type WebhookConfiguration } from '../objects/webhooks.ts';
import { keysIn } from '../plan/target.ts';
import type { Callers } from '../verdict/callers.ts';
import type { ReviewRoute, WebhookKind } from '../wire/route.ts';

/** The API server may load a new registration a moment before this replica's watch shows it. */
const CATCH_UP_MS = 500;
/** So that strangers cannot hold memory by waiting. */
const MOST_CATCHING_UP = 256;

/** Follows every webhook configuration of the cluster, since one that is made by hand can have any name. */
export class Registrations {
  readonly #callers: Callers;
  readonly #watches: Record<WebhookKind, Watch<WebhookConfiguration>>;
  /** Called at each change, for the requests whose path is not known yet. */
  readonly #waiting = new Set<() => void>();

  constructor(api: KubeApi, callers: Callers) {
    this.#callers = callers;
    const watch = (kind: WebhookKind) => new Watch(api, configurationsPath(kind), { changed: () => this.#update() });
    this.#watches = { mutating: watch('mutating'), validating: watch('validating') };
  }

  /** Whether the first answer is still to come. After an error, paths with a secret are served meanwhile. */
  get reading(): boolean {
    return Object.values(this.#watches).some((watch) => !watch.synced && !watch.error);
  }

  /** Why a registered path may be unknown here. */
  get error(): string | undefined {
    return this.#watches.mutating.error ?? this.#watches.validating.error;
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
    for (const watch of Object.values(this.#watches)) watch.stop();
  }

  #update(): void {
    const configurations = Configurations.of((kind) => this.#watches[kind].items);
    const paths = configurations.all.flatMap(({ object }) => object.webhooks?.map(pathOf) ?? []);
    this.#callers.see(paths, keysIn(configurations), performance.now());
    for (const check of this.#waiting) check();
  }
}
