import { createPrivateKey, X509Certificate } from 'node:crypto';
import { UserError } from '../errors.ts';

export interface KeyPair {
  cert: string;
  key: string;
}

/** Reads every certificate of a PEM bundle. `what` names it in the error. */
export function readCertificates(pem: string, what: string): [X509Certificate, ...X509Certificate[]] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
  let certificates: X509Certificate[];
  try {
    certificates = blocks.map((block) => new X509Certificate(block));
  } catch {
    throw new UserError(`${what} holds a damaged certificate`);
  }
  const [first, ...rest] = certificates;
  if (!first) throw new UserError(`${what} holds no PEM certificate`);
  return [first, ...rest];
}

/** For bundles that come from the cluster, where a bad one is a state to handle and not a mistake to report. */
export function certificatesIn(pem: string | undefined): X509Certificate[] {
  try {
    return readCertificates(pem ?? '', 'the bundle');
  } catch {
    return [];
  }
}

export function checkKeyPair({ cert, key }: KeyPair, certName: string, keyName: string): X509Certificate {
  const [leaf] = readCertificates(cert, certName);
  let matches: boolean;
  try {
    matches = leaf.checkPrivateKey(createPrivateKey(key));
  } catch {
    throw new UserError(`${keyName} holds no unencrypted PEM private key`);
  }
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
