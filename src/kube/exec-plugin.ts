import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';
import { isatty } from 'node:tty';
import { stripVTControlCharacters } from 'node:util';
import * as z from 'zod';
import { codeOf, messageOf, orFail, orNothing, UserError } from '../errors.ts';
import { abortable } from '../retry.ts';
import type { Exec } from './kubeconfig.ts';

export interface Credential {
  token?: string;
  cert?: string;
  key?: string;
  expiresAt: number;
}

const OUTPUT = z.object({
  apiVersion: z.string().optional(),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

/** Its errors never quote the output, which may hold a secret. */
function credentialIn(output: string, expectedVersion: string): Credential {
  const json: unknown = orNothing(() => JSON.parse(output));
  if (json === undefined) throw new Error('printed something other than JSON');
  const { data, error } = OUTPUT.safeParse(json);
  if (!data) throw new Error(`printed an ExecCredential with no valid ${error.issues[0]?.path.join('.') || 'status'}`);
  if (data.apiVersion && data.apiVersion !== expectedVersion)
    throw new Error(`answered in ${data.apiVersion}, but the kubeconfig asks for ${expectedVersion}`);
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = data.status;
  if (!cert !== !key) throw new Error('gave only one of a client certificate and its key');
  if (!token && !cert) throw new Error('gave neither a token nor a client certificate');
  const pair = cert && key ? { cert, key } : {};
  orFail(() => createSecureContext(pair), 'gave a client certificate and key that cannot be used');
  const expiresAt = expirationTimestamp ? Date.parse(expirationTimestamp) : Number.POSITIVE_INFINITY;
  return { token: token || undefined, ...pair, expiresAt };
}

interface Run {
  credential: Promise<Credential>;
  waiting: number;
  stop: AbortController;
}

/**
 * A kubeconfig's credential plugin. The client library's own runner hides the plugin's prompt, and starts it for every
 * call that finds no credential with an expiry.
 */
export class ExecPlugin {
  readonly #exec: Exec;
  readonly #cluster: object;
  #kept: Credential | undefined;
  #run: Run | undefined;

  /** `cluster` is what the plugin is told if the kubeconfig sets provideClusterInfo. */
  constructor(exec: Exec, cluster: object) {
    this.#exec = exec;
    this.#cluster = cluster;
  }

  /** It has no time limit, since a person may be logging in. The plugin is stopped once no call waits for it. */
  async credential(signal?: AbortSignal): Promise<Credential> {
    if (this.#kept && Date.now() < this.#kept.expiresAt) return this.#kept;
    signal?.throwIfAborted();
    this.#run ??= this.#start();
    const run = this.#run;
    run.waiting++;
    try {
      this.#kept = await abortable(run.credential, signal);
      return this.#kept;
    } finally {
      if (--run.waiting === 0) {
        this.#run = undefined;
        run.stop.abort();
      }
    }
  }

  /** A late refusal of an older credential leaves its successor alone. */
  forget(credential: Credential): void {
    if (this.#kept === credential) this.#kept = undefined;
  }

  #start(): Run {
    const stop = new AbortController();
    const credential = this.#output(stop.signal)
      .then((output) => credentialIn(output, this.#exec.apiVersion))
      .catch((error) => {
        throw new UserError(`the credential plugin ${this.#exec.command} ${this.#explain(error)}`);
      });
    return { credential, waiting: 0, stop };
  }

  async #output(signal: AbortSignal): Promise<string> {
    const { apiVersion, command, args = [], env = [], interactiveMode, provideClusterInfo } = this.#exec;
    const interactive = interactiveMode !== 'Never' && isatty(0);
    if (interactiveMode === 'Always' && !interactive)
      throw new Error('has interactiveMode Always, but standard input is not a terminal');
    const spec = { cluster: provideClusterInfo ? this.#cluster : undefined, interactive };
    const child = spawn(command, args, {
      env: {
        ...process.env,
        ...Object.fromEntries(env.map(({ name, value = '' }) => [name, value])),
        KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
      },
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
      signal,
    });
    // A child of the plugin could hold the pipe, and with it this process, open.
    child.on('error', () => child.stdout.destroy());
    const [[code, killedBy], output] = await Promise.all([once(child, 'close'), text(child.stdout)]);
    if (code !== 0) throw new Error(killedBy ? `was ended by ${killedBy}` : `failed with exit code ${code}`);
    return output;
  }

  #explain(error: unknown): string {
    const code = codeOf(error);
    if (!code) return messageOf(error);
    if (code !== 'ENOENT') return `cannot be run: ${code === 'EACCES' ? 'permission denied' : messageOf(error)}`;
    const hint = stripVTControlCharacters(this.#exec.installHint ?? "Install it, or correct the kubeconfig's command.");
    return `was not found. ${hint.replace(/\s+/g, ' ').trim()}`;
  }
}
