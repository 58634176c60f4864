import type { X509Certificate } from 'node:crypto';
import { unique } from '../collections.ts';
import { orNothing } from '../errors.ts';
import { certificatesIn, checkKeyPair, expiryOf, type KeyPair } from './read.ts';

/** Certificates start this far in the past, for a control plane whose clock is behind. */
export const BACKDATE_MS = 5 * 60_000;

/** The serving Secret: a leaf, and the CAs that the API server is to trust. */
export interface Serving extends KeyPair {
  bundle: string;
}

/** A replaced CA stays trusted this long after the leaf changed. A kubelet needs about 90 s to deliver a Secret. */
export const OVERLAP_MS = 60 * 60_000;

const certificateOf = (pair: KeyPair) => orNothing(() => checkKeyPair(pair, 'certificate', 'key'));

function pastHalfLife(certificate: X509Certificate, now: number): boolean {
  return now > (Date.parse(certificate.validFrom) + expiryOf(certificate)) / 2;
}

export function needsNewCa(ca: KeyPair, now: number): boolean {
  const certificate = certificateOf(ca);
  return certificate?.publicKey.asymmetricKeyType !== 'rsa' || !certificate.ca || pastHalfLife(certificate, now);
}

export function bundleHas(bundle: string, cert: string): boolean {
  const [wanted] = certificatesIn(cert);
  return certificatesIn(bundle).some((each) => each.fingerprint256 === wanted?.fingerprint256);
}

export interface RotationState {
  ca: KeyPair;
  serving: Serving;
  host: string;
  /** Whether every mirror trusts `ca`. */
  published: boolean;
  now: number;
}

/** The next step: a new CA joins the bundle, the leaf changes once that is published, and the old CA leaves last. */
export function nextServing({ ca, serving, host, published, now }: RotationState): { bundle: string; renew: boolean } {
  const [signer] = certificatesIn(ca.cert) as [X509Certificate];
  const others = certificatesIn(serving.bundle).filter(
    (each) => expiryOf(each) > now && each.fingerprint256 !== signer.fingerprint256,
  );
  const bundle = unique([...others, signer].map(String)).join('');

  const leaf = certificateOf(serving);
  if (!leaf || expiryOf(leaf) <= now || !leaf.checkHost(host)) return { bundle, renew: true };
  if (!leaf.verify(signer.publicKey)) {
    const trusted = others.some((each) => leaf.verify(each.publicKey));
    return { bundle, renew: published || !trusted };
  }
  if (pastHalfLife(leaf, now)) return { bundle, renew: true };
  const settled = now > Date.parse(leaf.validFrom) + BACKDATE_MS + OVERLAP_MS;
  return { bundle: settled ? String(signer) : bundle, renew: false };
}
