import { createPublicKey, generateKeyPairSync, randomBytes, type X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import forge from 'node-forge';
import { bareHost } from '../addresses.ts';
import { unique } from '../collections.ts';
import { orNothing } from '../errors.ts';
import { certificatesIn, checkKeyPair, expiryOf, type KeyPair } from './read.ts';

export const DAY_MS = 86_400_000;
export const CA_LIFETIME_MS = 3650 * DAY_MS;
export const LEAF_LIFETIME_MS = 365 * DAY_MS;
/** Certificates start this far in the past, for a control plane whose clock is behind. */
export const BACKDATE_MS = 5 * 60_000;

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
export function nextServing({ ca, serving, host, published, now }: RotationState): Serving {
  const [signer] = certificatesIn(ca.cert) as [X509Certificate];
  const others = certificatesIn(serving.bundle).filter(
    (each) => expiryOf(each) > now && each.fingerprint256 !== signer.fingerprint256,
  );
  const bundle = unique([...others, signer].map(String)).join('');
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
