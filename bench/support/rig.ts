import { type ChildProcess, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { issueCa, issueLeaf } from '../../src/certificates/issue.ts';
import type { ProxyStatus } from '../../src/proxy/status.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { sumMetric } from '../../test/support/metrics.ts';
import { freePort, kill } from './processes.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = join(ROOT, 'bundle/cli.js');
export const CHART = join(ROOT, 'deploy/helm/blackstart');
export const LOOPBACK = '127.0.0.1';
// Without a handler, a signal would end this process and leave its children running.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));

export const HOSTS = [LOOPBACK, 'localhost', 'policy.policy.svc', 'blackstart.blackstart.svc'];

/** Something that takes reviews. The engine's own path follows `base`. */
export interface Server {
  child: ChildProcess;
  port: number;
  base: string;
}

export interface EngineOptions {
  host?: string;
  port?: number;
  delayMs?: number;
  /** Up to this much more, spread evenly over the reviews. */
  spreadMs?: number;
  /** With this many reviews waiting out their delay, it answers HTTP 429. 0 means no limit. */
  workers?: number;
  /** A file that gets the uid of every review that arrives. */
  journal?: string;
}

export interface Engine extends Server {
  /** Resolves with the number of reviews so far, leaving out probes. */
  tell(change: EngineOptions): Promise<number>;
}

export interface Blackstart extends Server {
  adminPort: number;
  configFile: string;
  status(): Promise<ProxyStatus>;
  metric(name: string, labels?: Record<string, string>): Promise<number>;
}

/** Certificates, files and processes that last for one scenario. */
export class Rig {
  readonly folder = mkdtempSync(join(tmpdir(), 'blackstart-bench-'));
  readonly ca = issueCa();
  readonly leaf = issueLeaf(this.ca, HOSTS);
  readonly #children: ChildProcess[] = [];
  readonly #abandon = (): void => {
    for (const child of this.#children) child.kill('SIGKILL');
    rmSync(this.folder, { recursive: true, force: true });
  };

  static async run<Value>(work: (rig: Rig) => Promise<Value>): Promise<Value> {
    const rig = new Rig();
    rig.write('ca.crt', rig.ca.cert);
    rig.write('tls.pem', rig.leaf.cert + rig.leaf.key);
    process.on('exit', rig.#abandon);
    try {
      return await work(rig);
    } finally {
      await Promise.all(rig.#children.map(kill));
      process.off('exit', rig.#abandon);
      rig.#abandon();
    }
  }

  /** Replaces the file in one step, and returns its path. */
  write(name: string, content: string | object): string {
    const file = join(this.folder, name);
    writeFileSync(`${file}.new`, typeof content === 'string' ? content : JSON.stringify(content));
    renameSync(`${file}.new`, file);
    return file;
  }

  spawn(
    command: string,
    args: string[],
    stdout: 'pipe' | 'ignore' | number = 'ignore',
    stdin: 'pipe' | 'ignore' = 'ignore',
  ): ChildProcess {
    const child = spawn(command, args, { cwd: ROOT, stdio: [stdin, stdout, 'inherit'] });
    this.#children.push(child);
    return child;
  }

  async engine({ host = LOOPBACK, port: wanted = 0, ...options }: EngineOptions = {}): Promise<Engine> {
    const argument = JSON.stringify({ host, port: wanted, ...options, ...this.leaf });
    const child = fork(join(ROOT, 'bench/support/engine-main.ts'), [argument]);
    this.#children.push(child);
    const next = async (): Promise<number> =>
      (await once(child, 'message', { signal: AbortSignal.timeout(60_000) }))[0];
    const port = await next();
    const tell = (change: EngineOptions): Promise<number> => {
      child.send(change);
      return next();
    };
    return { child, port, base: `https://${host}:${port}`, tell };
  }

  /** The default config, but for its addresses and `more`. */
  async config(enginePort: number, more: object = {}, host = LOOPBACK) {
    return {
      listen: { host, port: await freePort() },
      admin: { host: LOOPBACK, port: await freePort() },
      tls: { certFile: 'tls.pem', keyFile: 'tls.pem' },
      engines: [{ name: 'policy', url: `https://${LOOPBACK}:${enginePort}`, caFile: 'ca.crt' }],
      ...more,
    };
  }

  /** Runs `blackstart serve` until it is ready. Its log goes to a file, unless the caller will read it. */
  async proxy(
    config: Awaited<ReturnType<Rig['config']>>,
    { log, wrapper = [], cli = CLI }: { log?: 'pipe'; wrapper?: string[]; cli?: string } = {},
  ): Promise<Blackstart> {
    const { host, port } = config.listen;
    const configFile = this.write(`config-${port}.json`, config);
    const output = log ?? openSync(join(this.folder, `proxy-${port}.log`), 'a');
    const [command, ...args] = [...wrapper, process.execPath, cli, 'serve', '--config', configFile];
    const child = this.spawn(command as string, args, output);
    const admin = (path: string): Promise<Response> => fetch(`http://${LOOPBACK}:${config.admin.port}${path}`);
    await waitFor('the proxy to be ready', async () => (await admin('/readyz')).ok);
    return {
      child,
      port,
      adminPort: config.admin.port,
      base: `https://${host}:${port}/policy/fail`,
      configFile,
      status: async () => (await admin('/status')).json() as Promise<ProxyStatus>,
      metric: async (name, labels) => sumMetric(await (await admin('/metrics')).text(), name, labels) ?? Number.NaN,
    };
  }
}
