import { join } from 'node:path';
import pino from 'pino';
import { Registry } from 'prom-client';
import { expect, onTestFinished } from 'vitest';
import { loadConfig } from '../../src/chart/load.ts';
import { settingsOf } from '../../src/config/settings.ts';
import { AdmissionProxy } from '../../src/proxy/proxy.ts';
import { spawnCli } from './cli.ts';
import { clientOf } from './client.ts';
import { startEngine } from './engine.ts';
import { tempFolder } from './folder.ts';
import { ca, leaf } from './pki.ts';

/** For tests that wait for a silent engine to be found down. */
export const IMPATIENT = { downAfter: '2s' };

/** The files of a proxy on free loopback ports. Each engine is `{ name, url }` and any other keys. */
export function proxyFiles(engines, config = {}) {
  return {
    'ca.crt': ca.cert,
    'tls.crt': leaf.cert,
    'tls.key': leaf.key,
    'config.json': {
      listen: { host: '127.0.0.1', port: 0 },
      admin: { host: '127.0.0.1', port: 0 },
      tls: { certFile: 'tls.crt', keyFile: 'tls.key' },
      engines: engines.map((engine) => ({ name: 'policy', caFile: 'ca.crt', ...engine })),
      shutdownDelay: '0s',
      ...config,
    },
  };
}

/** Runs the proxy in this process. */
export async function startProxy(engines, config, { ready = true, ...options } = {}) {
  const logs = [];
  const log = pino({}, { write: (line) => logs.push(JSON.parse(line)) });
  const settings = settingsOf(await loadConfig(configFileFor(engines, config)));
  const proxy = new AdmissionProxy(settings, { log, registry: new Registry(), ...options });
  const client = clientOf(await proxy.start());
  onTestFinished(async () => {
    await client.close();
    await proxy.stop();
  });
  if (ready) await client.untilReady();
  return { ...client, logs };
}

/** One engine, named `policy`, and a proxy that has finished its first check of it. */
export async function startPair({ config, engineConfig, ...engineOptions } = {}) {
  const engine = await startEngine(engineOptions);
  return { engine, proxy: await startProxy([{ url: engine.url, ...engineConfig }], config) };
}

/** Writes the files of a proxy, and returns the path of its config. */
export const configFileFor = (engines, config) => join(tempFolder(proxyFiles(engines, config)), 'config.json');

/** Runs `blackstart serve` on a config file. */
export async function startServe(configFile, { flags = [], ...options } = {}) {
  const running = spawnCli(['serve', '--config', configFile, ...flags], options);
  onTestFinished(() => running.stop('SIGKILL'));
  await expect.poll(() => running.stdout + running.stderr).toContain('"listening"');
  const client = clientOf(running.logs().find(({ msg }) => msg === 'listening'));
  onTestFinished(() => client.close());
  await client.untilReady();
  return { ...client, running };
}
