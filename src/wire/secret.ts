import { createHmac, createPrivateKey, timingSafeEqual } from 'node:crypto';
import { barePath, type ReviewRoute, reviewPath } from './route.ts';

/**
 * Signs the paths at which the API server calls the proxy. It is derived from the proxy's TLS key, so that a replica
 * can check a path with no API access, and a new one needs no distribution.
 */
export interface PathKey {
  /** Grows with each replacement. */
  serial: number;
  value: string;
}

/** What the secret for the admin port signs. It is no path, so it opens no route. */
export const ADMIN_SUBJECT = 'admin';

const SECRET = /^secret-([a-z0-9]{1,10})-[0-9a-f]{32}$/;

function mac(key: string | Buffer, text: string): string {
  return createHmac('sha256', key).update(text).digest('hex').slice(0, 32);
}

/** The path keys that follow from one TLS key. */
export class PathKeys {
  /** The same for whoever holds the same TLS key. It is no secret. */
  readonly id: string;
  readonly #tlsKey: Buffer;

  constructor(tlsKeyPem: string) {
    this.#tlsKey = createPrivateKey(tlsKeyPem).export({ type: 'pkcs8', format: 'der' });
    this.id = mac(this.#tlsKey, 'blackstart key id');
  }

  at(serial: number): PathKey {
    return { serial, value: mac(this.#tlsKey, `blackstart path key ${serial}`) };
  }

  includes({ serial, value }: PathKey): boolean {
    return this.at(serial).value === value;
  }
}

/** Each route has a secret of its own, so one that leaks opens no other. */
export function subjectOf(route: Omit<ReviewRoute, 'kind'>): string {
  return reviewPath({ ...route, secret: undefined, path: barePath(route.path) });
}

export function secretFor({ serial, value }: PathKey, subject: string): string {
  return `secret-${serial.toString(36)}-${mac(value, subject)}`;
}

/** The serial of the key that a secret claims to be from. Undefined if it is malformed. */
export function serialOf(secret: string): number | undefined {
  const digits = SECRET.exec(secret)?.[1];
  return digits === undefined ? undefined : Number.parseInt(digits, 36);
}

export function isSecretFor(secret: string, key: PathKey, subject: string): boolean {
  const [given, expected] = [Buffer.from(secret), Buffer.from(secretFor(key, subject))];
  return given.length === expected.length && timingSafeEqual(given, expected);
}

/** For a message of the API server's that may quote an entry's path. */
export function withoutSecrets(text: string): string {
  return text.replace(/secret-[a-z0-9]+-[0-9a-f]{32}/g, 'SECRET');
}
