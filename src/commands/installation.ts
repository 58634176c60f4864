import type { Job } from '../adoption/steps.ts';
import type { Config } from '../config/config.ts';
import { engineNamed, loadConfig, parseConfig } from '../config/load.ts';
import { parseDuration } from '../durations.ts';
import { UserError } from '../errors.ts';
import { KubeApi } from '../kube/api.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import { CONFIG_KEY, CONFIG_MAP, readKey } from '../kube/records.ts';
import { print } from './output.ts';

export interface InstallationOptions extends ClusterOptions {
  namespace: string;
  config?: string;
}

/** Connects to the cluster and reads the config that Blackstart runs with there. */
export async function openInstallation(options: InstallationOptions): Promise<{ api: KubeApi; config: Config }> {
  const api = await KubeApi.connect(options);
  if (options.config) return { api, config: loadConfig(options.config) };
  const name = `${options.namespace}/${CONFIG_MAP.config}`;
  const text = await readKey(api, options.namespace, CONFIG_MAP.config, CONFIG_KEY);
  if (text === undefined)
    throw new UserError(
      `found no ConfigMap ${name}. Pass --namespace if Blackstart is installed elsewhere, or --config.`,
    );
  return { api, config: parseConfig(text, name) };
}

export function durationFlag(flag: string, value: string): number {
  const ms = parseDuration(value);
  if (ms === undefined)
    throw new UserError(`${flag} must be a duration with a unit, such as 30s or 2h, not "${value}"`);
  return ms;
}

export interface JobOptions extends InstallationOptions {
  dryRun?: boolean;
  force?: boolean;
  timeout: string;
}

export async function openJob(engine: string, options: JobOptions): Promise<Job> {
  const timeoutMs = durationFlag('--timeout', options.timeout);
  const { api, config } = await openInstallation(options);
  return {
    api,
    config,
    engine: engineNamed(config, engine),
    dryRun: options.dryRun,
    force: options.force,
    timeoutMs,
    say: print,
  };
}
