import { createSecureContext } from 'node:tls';
import { checkKeyPair, readCertificates, type TlsMaterial } from '../certificates/read.ts';
import { orFail, UserError } from '../errors.ts';
import { readText } from '../manifests/files.ts';
import type { Config, EngineConfig } from './config.ts';

/** A config together with the contents of the files that it names. */
export interface Settings {
  config: Config;
  serving: TlsMaterial;
  engines: Record<string, TlsMaterial>;
}

export type Read = typeof readText;
type KeyFiles = { certFile?: string; keyFile?: string };

function readMaterial(read: Read, owner: string, files: KeyFiles, caFile?: string): TlsMaterial {
  const ca = caFile && read(caFile, `the CA file of ${owner}`);
  if (caFile) readCertificates(ca ?? '', caFile);
  const { certFile, keyFile } = files;
  if (!certFile || !keyFile) return { ca };
  const pair = { cert: read(certFile, `the certificate of ${owner}`), key: read(keyFile, `the key of ${owner}`) };
  checkKeyPair(pair, certFile, keyFile);
  orFail(() => createSecureContext(pair), `${certFile} cannot be used for TLS`);
  return { ca, ...pair };
}

export function engineMaterial(engine: EngineConfig, read: Read = readText): TlsMaterial {
  return readMaterial(read, `engine "${engine.name}"`, engine, engine.caFile);
}

export function settingsOf(config: Config, read: Read = readText): Settings {
  const engines = config.engines.map((engine) => [engine.name, engineMaterial(engine, read)]);
  const serving = readMaterial(read, 'the proxy', config.tls ?? {}, config.tls?.clientCaFile);
  return { config, serving, engines: Object.fromEntries(engines) };
}

export function requireServingCertificate(settings: Settings): Settings {
  if (settings.serving.cert) return settings;
  throw new UserError(
    'the config has no tls section. Set tls.certFile and tls.keyFile; `blackstart certs` writes a pair.',
  );
}
