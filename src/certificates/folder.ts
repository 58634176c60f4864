import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { orFail, UserError } from '../errors.ts';
import { readText } from '../manifests/files.ts';
import { DAY_MS, issueCa, issueLeaf } from './issue.ts';
import { checkKeyPair, type KeyPair } from './read.ts';

/** An existing CA is never replaced, since webhook configurations may already trust it. */
function existingCa(folder: string): KeyPair | undefined {
  const [certFile, keyFile] = [join(folder, 'ca.crt'), join(folder, 'ca.key')];
  if (!existsSync(certFile) && !existsSync(keyFile)) return undefined;
  const ca = { cert: readText(certFile, 'the existing CA'), key: readText(keyFile, 'the key of the existing CA') };
  if (checkKeyPair(ca, certFile, keyFile).publicKey.asymmetricKeyType !== 'rsa') {
    throw new UserError(`${certFile} is not an RSA CA, so it cannot sign here. Choose another folder with --out.`);
  }
  return ca;
}

function write(folder: string, name: string, { cert, key }: KeyPair): void {
  const keyFile = join(folder, `${name}.key`);
  orFail(() => {
    mkdirSync(folder, { recursive: true });
    // A file's mode is set only when it is created.
    rmSync(keyFile, { force: true });
    writeFileSync(keyFile, key, { mode: 0o600 });
    writeFileSync(join(folder, `${name}.crt`), cert);
  }, `cannot write to ${folder}`);
}

/** Writes a serving certificate, and a CA unless the folder has one. Returns whether it had. */
export function writeCertificates(folder: string, hosts: readonly string[], days: number, replace = false): boolean {
  const taken = ['tls.crt', 'tls.key'].map((name) => join(folder, name)).find((file) => existsSync(file));
  if (taken && !replace)
    throw new UserError(`${taken} exists. Pass --force to replace it, or --out for another folder.`);
  const kept = existingCa(folder);
  const ca = kept ?? issueCa();
  if (!kept) write(folder, 'ca', ca);
  write(folder, 'tls', issueLeaf(ca, hosts, { lifetimeMs: days * DAY_MS }));
  return kept !== undefined;
}
