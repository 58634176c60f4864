import { createPublicKey, generateKeyPairSync, randomBytes } from 'node:crypto';
import { isIP } from 'node:net';
import forge from 'node-forge';
import { bareHost } from '../addresses.ts';
import type { KeyPair } from './read.ts';
import { BACKDATE_MS } from './rotation.ts';

export const DAY_MS = 86_400_000;
export const CA_LIFETIME_MS = 3650 * DAY_MS;
export const LEAF_LIFETIME_MS = 365 * DAY_MS;

export interface Validity {
  now?: number;
  lifetimeMs?: number;
}

function issue(name: string, extensions: object[], { now = Date.now(), lifetimeMs = 0 }: Validity, ca?: KeyPair) {
  // node-forge signs only with RSA, and Node makes such keys far faster than it does.
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const key = privateKey.export({ type: 'pkcs8', format: 'pem' }) as string;
  const publicKey = createPublicKey(privateKey).export({ type: 'spki', format: 'pem' }) as string;
  const subject = [{ name: 'commonName', value: name.slice(0, 64) }];

  const certificate = forge.pki.createCertificate();
  certificate.publicKey = forge.pki.publicKeyFromPem(publicKey);
  // The leading byte keeps the serial number positive and minimally encoded, as Go demands.
  certificate.serialNumber = `01${randomBytes(15).toString('hex')}`;
  certificate.validity.notBefore = new Date(now - BACKDATE_MS);
  certificate.validity.notAfter = new Date(now + lifetimeMs);
  certificate.setSubject(subject);
  const issuer = ca && forge.pki.certificateFromPem(ca.cert);
  certificate.setIssuer(issuer ? issuer.subject.attributes : subject);
  const keyIdentifier = (issuer ?? certificate).generateSubjectKeyIdentifier().getBytes();
  certificate.setExtensions([
    ...extensions,
    { name: 'subjectKeyIdentifier' },
    { name: 'authorityKeyIdentifier', keyIdentifier },
  ]);
  certificate.sign(forge.pki.privateKeyFromPem(ca?.key ?? key), forge.md.sha256.create());
  return { cert: forge.pki.certificateToPem(certificate).replaceAll('\r', ''), key };
}

export function issueCa(validity: Validity = {}): KeyPair {
  const extensions = [
    { name: 'basicConstraints', critical: true, cA: true, pathLenConstraint: 0 },
    { name: 'keyUsage', critical: true, keyCertSign: true },
  ];
  // Two CAs share a bundle during a rotation, so each gets a name of its own.
  return issue(`blackstart-ca-${randomBytes(4).toString('hex')}`, extensions, {
    lifetimeMs: CA_LIFETIME_MS,
    ...validity,
  });
}

/** node-forge cannot read an IPv6 address that ends in IPv4's notation. */
function inOneNotation(address: string): string {
  return isIP(address) === 6 ? bareHost(new URL(`https://[${address}]`).hostname) : address;
}

/** `hosts` are DNS names or IP addresses. */
export function issueLeaf(ca: KeyPair, hosts: readonly string[], validity: Validity = {}): KeyPair {
  const extensions = [
    { name: 'basicConstraints', critical: true, cA: false },
    { name: 'keyUsage', critical: true, digitalSignature: true, keyEncipherment: true },
    { name: 'extKeyUsage', serverAuth: true, clientAuth: true },
    {
      name: 'subjectAltName',
      altNames: hosts.map((host) => (isIP(host) ? { type: 7, ip: inOneNotation(host) } : { type: 2, value: host })),
    },
  ];
  return issue(hosts[0] ?? 'blackstart', extensions, { lifetimeMs: LEAF_LIFETIME_MS, ...validity }, ca);
}
