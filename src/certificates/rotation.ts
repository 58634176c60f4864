import type { X509Certificate } from 'node:crypto';
import { BACKDATE_MS, issueLeaf } from './issue.ts';
import { certificatesIn, checkKeyPair, expiryOf, type KeyPair } from './read.ts';

/** The serving Secret: a leaf, and the CAs that the API server is to trust. */
export interface Serving extends KeyPair {
  bundle: string;
}

/** A replaced CA stays trusted this long after the leaf changed. A kubelet needs about 90 s to deliver a Secret. */
export const OVERLAP_MS = 60 * 60_000;

function certificateOf(pair: KeyPair): X509Certificate | undefined {
  try {
    return checkKeyPair(pair, 'certificate', 'key');
  } catch {
    return undefined;
  }
}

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
export function nextServing({ ca, serving, host, published, now }: RotationState): Serving {
  const [signer] = certificatesIn(ca.cert) as [X509Certificate];
  const others = certificatesIn(serving.bundle).filter(
    (each) => expiryOf(each) > now && each.fingerprint256 !== signer.fingerprint256,
  );
  const bundle = [...new Set([...others, signer].map(String))].join('');
  const renewed = (): Serving => ({ ...issueLeaf(ca, [host], { now }), bundle });

  const leaf = certificateOf(serving);
  if (!leaf || expiryOf(leaf) <= now || !leaf.checkHost(host)) return renewed();
  if (!leaf.verify(signer.publicKey)) {
    const trusted = others.some((each) => leaf.verify(each.publicKey));
    return trusted && !published ? { ...serving, bundle } : renewed();
  }
  if (pastHalfLife(leaf, now)) return renewed();
  const settled = now > Date.parse(leaf.validFrom) + BACKDATE_MS + OVERLAP_MS;
  return { ...serving, bundle: settled ? String(signer) : bundle };
}
