import { barePath, type ReviewRoute } from '../wire/route.ts';
import { ADMIN_SUBJECT, isSecretFor, type PathKey, type PathKeys, serialOf, subjectOf } from '../wire/secret.ts';

/** How long an API server may go on calling a path after it was replaced. */
export const REPLACED_LINGER_MS = 10_000;

/** What is there now, and for a while what was. */
class Lingering<Value> {
  readonly #items = new Map<string, { value: Value; until: number }>();

  replace(current: Iterable<readonly [string, Value]>, now: number): void {
    for (const [name, item] of this.#items) {
      item.until = Math.min(item.until, now + REPLACED_LINGER_MS);
      if (item.until < now) this.#items.delete(name);
    }
    for (const [name, value] of current) this.#items.set(name, { value, until: Number.POSITIVE_INFINITY });
  }

  get(name: string, now: number): Value | undefined {
    const item = this.#items.get(name);
    return item && now <= item.until ? item.value : undefined;
  }
}

/**
 * Tells the API server from any other pod, though it sends no credential: only the API server, and whoever may read
 * webhook configurations, knows a path that is registered or has a valid secret.
 */
export class Callers {
  /** Those of this replica's TLS key. */
  ownKeys: PathKeys;
  readonly #paths = new Lingering<true>();
  /** By serial. They may be from another TLS key, while a new certificate reaches the replicas. */
  readonly #keysInUse = new Lingering<PathKey>();
  #newestSerial = 0;

  constructor(ownKeys: PathKeys) {
    this.ownKeys = ownKeys;
  }

  /** Takes all that the cluster's webhook configurations hold now. */
  see(paths: readonly string[], keys: readonly PathKey[], now: number): void {
    this.#paths.replace(
      paths.map((path) => [barePath(path), true]),
      now,
    );
    this.#keysInUse.replace(
      keys.map((key) => [`${key.serial}`, key]),
      now,
    );
    this.#newestSerial = Math.max(this.#newestSerial, ...keys.map(({ serial }) => serial));
  }

  mayReview(url: string, route: ReviewRoute, now: number): boolean {
    return this.#paths.get(barePath(url), now) ?? this.#isValid(route.secret, subjectOf(route), now);
  }

  mayReadNames(secret: string | undefined, now: number): boolean {
    return this.#isValid(secret, ADMIN_SUBJECT, now);
  }

  /** A key that is newer than any in sight is one that the API server has loaded first. An older one is replaced. */
  #isValid(secret: string | undefined, subject: string, now: number): boolean {
    const serial = serialOf(secret ?? '');
    if (secret === undefined || serial === undefined) return false;
    const key = serial > this.#newestSerial ? this.ownKeys.at(serial) : this.#keysInUse.get(`${serial}`, now);
    return key !== undefined && isSecretFor(secret, key, subject);
  }
}
