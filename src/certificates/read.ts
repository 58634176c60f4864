import { createPrivateKey, X509Certificate } from 'node:crypto';
import { orNothing, UserError } from '../errors.ts';

export interface KeyPair {
  cert: string;
  key: string;
}

/** Reads every certificate of a PEM bundle. `what` names it in the error. */
export function readCertificates(pem: string, what: string): [X509Certificate, ...X509Certificate[]] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
  const certificates = orNothing(() => blocks.map((block) => new X509Certificate(block)));
  if (!certificates) throw new UserError(`${what} holds a damaged certificate`);
  const [first, ...rest] = certificates;
  if (!first) throw new UserError(`${what} holds no PEM certificate`);
  return [first, ...rest];
}

/** For bundles that come from the cluster, where a bad one is a state to handle and not a mistake to report. */
export function certificatesIn(pem: string | undefined): X509Certificate[] {
  return orNothing(() => readCertificates(pem ?? '', 'the bundle')) ?? [];
}

export function checkKeyPair({ cert, key }: KeyPair, certName: string, keyName: string): X509Certificate {
  const [leaf] = readCertificates(cert, certName);
  const matches = orNothing(() => leaf.checkPrivateKey(createPrivateKey(key)));
  if (matches === undefined) throw new UserError(`${keyName} holds no unencrypted PEM private key`);
  if (!matches) throw new UserError(`the key in ${keyName} does not match the certificate in ${certName}`);
  return leaf;
}

export function expiryOf(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

/** A bundle is of use until its last certificate expires. */
export function bundleExpiry(pem: string | undefined): number | undefined {
  const certificates = certificatesIn(pem);
  return certificates.length > 0 ? Math.max(...certificates.map(expiryOf)) : undefined;
}

export interface TlsMaterial extends Partial<KeyPair> {
  ca?: string;
}

/** What OpenSSL reads after a certificate as "trusted for clientAuth": SEQUENCE { SEQUENCE { 1.3.6.1.5.5.7.3.2 } }. */
const FOR_CLIENTS = Buffer.from('300c300a06082b06010505070302', 'hex');

export interface Anchors {
  ca: string;
  /** When one of them becomes valid or expires, so that `ca` must be made again. */
  staleAt: number;
}

function marked({ raw }: X509Certificate): string {
  const lines =
    Buffer.concat([raw, FOR_CLIENTS])
      .toString('base64')
      .match(/.{1,64}/g) ?? [];
  return ['-----BEGIN TRUSTED CERTIFICATE-----', ...lines, '-----END TRUSTED CERTIFICATE-----', ''].join('\n');
}

/**
 * A bundle in which any CA can end a client's chain, as in Go. Node's TLS server ignores `allowPartialTrustChain`, but
 * takes certificates that are marked as trusted. OpenSSL does not check the dates of a marked intermediate, so only
 * those that are valid now get the mark.
 */
export function clientAnchors(bundle: string, now: number): Anchors {
  const dated = certificatesIn(bundle).map((certificate) => ({
    certificate,
    from: Date.parse(certificate.validFrom),
    until: expiryOf(certificate),
  }));
  const valid = dated.filter(({ from, until }) => from <= now && now < until);
  return {
    // Of two copies of a certificate, OpenSSL keeps the first.
    ca: valid.map(({ certificate }) => marked(certificate)).join('') + bundle,
    staleAt: Math.min(...dated.flatMap(({ from, until }) => [from, until]).filter((time) => time > now)),
  };
}
