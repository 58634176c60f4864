import { issueCa } from '../certificates/issue.ts';
import type { KeyPair } from '../certificates/read.ts';
import { bundleHas, needsNewCa, nextServing } from '../certificates/rotation.ts';
import { resourcePath } from '../kube/kinds.ts';
import { fromBase64, toBase64 } from '../kube/objects.ts';
import type { Raw } from '../kube/schema.ts';
import { MANAGED_LABELS, proxiedEntries } from '../mirror/names.ts';
import { mirrorsIn } from '../mirror/source.ts';
import type { Context } from './context.ts';

/** Holds the CA's key, apart from the Secret that the proxy mounts. Deleting it starts a rotation. */
export const CA_SECRET = 'blackstart-ca';
const CHECK_MS = 5000;
/** Time for every API server of the control plane to load a mirror's new bundle. */
const PUBLISH_SETTLE_MS = 2000;

function pairIn(secret: Raw<'secrets'> | undefined): KeyPair {
  return { cert: fromBase64(secret?.data?.['tls.crt']), key: fromBase64(secret?.data?.['tls.key']) };
}

/** Issues and renews the proxy's certificates. Every step follows from the Secrets and mirrors, so any crash is safe. */
export class CertificateKeeper {
  readonly #context: Context;
  readonly #secrets: string;
  #published = { cert: '', since: 0 };

  constructor(context: Context) {
    this.#context = context;
    this.#secrets = resourcePath('secrets', context.config.namespace);
  }

  async run(): Promise<number> {
    const { config, view, log } = this.#context;
    const ca = await this.#ensureCa();
    const inUse = mirrorsIn(view.configurations).flatMap(({ object }) => proxiedEntries(object));
    const bundles = [...new Set(inUse.map(({ clientConfig }) => fromBase64(clientConfig.caBundle)))];
    const secret = view.servingSecret;
    // If the Secret was lost, the running proxies still serve a leaf that only the mirrors know how to trust.
    const serving = { ...pairIn(secret), bundle: view.bundle || bundles.join('') };
    const host = `${config.mirrors.service}.${config.namespace}.svc`;
    const next = nextServing({ ca, serving, host, published: this.#isPublished(ca, bundles), now: Date.now() });
    if (next.cert !== serving.cert || next.bundle !== view.bundle) {
      await this.#save(config.certificates.secret, secret, next, { 'ca.crt': toBase64(next.bundle) });
      log.info(next.cert === serving.cert ? 'changed the CA bundle' : 'issued a serving certificate');
    }
    return CHECK_MS;
  }

  async #ensureCa(): Promise<KeyPair> {
    const secret = await this.#context.api.get<Raw<'secrets'>>(`${this.#secrets}/${CA_SECRET}`);
    if (!needsNewCa(pairIn(secret), Date.now())) return pairIn(secret);
    const ca = issueCa();
    await this.#save(CA_SECRET, secret, ca);
    this.#context.log.info('issued a CA');
    return ca;
  }

  #isPublished({ cert }: KeyPair, bundles: string[]): boolean {
    if (!bundles.every((bundle) => bundleHas(bundle, cert))) this.#published = { cert: '', since: 0 };
    else if (this.#published.cert !== cert) this.#published = { cert, since: performance.now() };
    return this.#published.cert === cert && performance.now() - this.#published.since >= PUBLISH_SETTLE_MS;
  }

  async #save(
    name: string,
    current: Raw<'secrets'> | undefined,
    { cert, key }: KeyPair,
    more?: Record<string, string>,
  ): Promise<void> {
    await this.#context.api.save<Raw<'secrets'>>(this.#secrets, {
      metadata: { name, labels: MANAGED_LABELS },
      type: 'kubernetes.io/tls',
      ...current,
      data: { ...current?.data, 'tls.crt': toBase64(cert), 'tls.key': toBase64(key), ...more },
    });
  }
}
