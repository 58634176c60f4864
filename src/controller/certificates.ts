import type { KeyPair } from '../certificates/read.ts';
import { bundleHas, needsNewCa, nextServing } from '../certificates/rotation.ts';
import { unique } from '../collections.ts';
import { fromBase64, resourcePath, toBase64 } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import { MANAGED_LABELS, proxiedEntries } from '../plan/names.ts';
import { mirrorsIn } from '../plan/source.ts';
import type { Task } from './loop.ts';
import type { Context } from './view.ts';

/** Holds the CA's key, apart from the Secret that the proxy mounts. Deleting it starts a rotation. */
export const CA_SECRET = 'blackstart-ca';
const CHECK_MS = 5000;
/** Time for every API server of the control plane to load a mirror's new bundle. */
const PUBLISH_SETTLE_MS = 2000;

/** Most controllers never issue a certificate, and do without the library for it. */
const issuer = () => import('../certificates/issue.ts');

function pairIn(secret: Raw<'secrets'> | undefined): KeyPair {
  return { cert: fromBase64(secret?.data?.['tls.crt']), key: fromBase64(secret?.data?.['tls.key']) };
}

/** Issues and renews the proxy's certificates. Every step follows from the Secrets and mirrors, so any crash is safe. */
export function keepCertificates({ api, config, view, log }: Context): Task {
  const secrets = resourcePath('secrets', config.namespace);
  const host = `${config.mirrors.service}.${config.namespace}.svc`;
  let published = { cert: '', since: 0 };

  function save(name: string, current: Raw<'secrets'> | undefined, { cert, key }: KeyPair, more = {}) {
    const data = { ...current?.data, 'tls.crt': toBase64(cert), 'tls.key': toBase64(key), ...more };
    return api.save(secrets, {
      metadata: { name, labels: MANAGED_LABELS },
      type: 'kubernetes.io/tls',
      ...current,
      data,
    });
  }

  async function ensureCa(): Promise<KeyPair> {
    const secret = await api.get<Raw<'secrets'>>(`${secrets}/${CA_SECRET}`);
    if (!needsNewCa(pairIn(secret), Date.now())) return pairIn(secret);
    const ca = (await issuer()).issueCa();
    await save(CA_SECRET, secret, ca);
    log.info('issued a CA');
    return ca;
  }

  function isPublished({ cert }: KeyPair, bundles: string[]): boolean {
    if (!bundles.every((bundle) => bundleHas(bundle, cert))) published = { cert: '', since: 0 };
    else if (published.cert !== cert) published = { cert, since: performance.now() };
    return published.cert === cert && performance.now() - published.since >= PUBLISH_SETTLE_MS;
  }

  return async () => {
    const ca = await ensureCa();
    const inUse = mirrorsIn(view.configurations).flatMap(({ object }) => proxiedEntries(object));
    const bundles = unique(inUse.map(({ clientConfig }) => fromBase64(clientConfig.caBundle)));
    const secret = view.servingSecret;
    // If the Secret was lost, the running proxies still serve a leaf that only the mirrors know how to trust.
    const serving = { ...pairIn(secret), bundle: view.bundle || bundles.join('') };
    const { bundle, renew } = nextServing({ ca, serving, host, published: isPublished(ca, bundles), now: Date.now() });
    if (renew || bundle !== view.bundle) {
      const pair = renew ? (await issuer()).issueLeaf(ca, [host]) : serving;
      await save(config.certificates.secret, secret, pair, { 'ca.crt': toBase64(bundle) });
      log.info(renew ? 'issued a serving certificate' : 'changed the CA bundle');
    }
    return CHECK_MS;
  };
}
