import { loadConfig } from '../chart/load.ts';
import { type Config, parseConfig } from '../config/config.ts';
import { UserError } from '../errors.ts';
import { CONFIG_KEY, CONFIG_MAP, readKey } from '../installation/records.ts';
import { KubeApi } from '../kube/api.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import { ApiError, hasStatus, unlessStatus } from '../kube/errors.ts';
import { installedIn } from '../plan/traces.ts';

export interface InstallationOptions extends ClusterOptions {
  namespace: string;
  config?: string;
}

export async function installedConfig(
  api: KubeApi,
  namespace: string,
  advice = 'Pass --namespace if Blackstart is installed elsewhere, or --config.',
): Promise<Config> {
  const name = `${namespace}/${CONFIG_MAP.config}`;
  const text = await readKey(api, namespace, CONFIG_MAP.config, CONFIG_KEY);
  if (text === undefined)
    throw new UserError(`found no ConfigMap ${name}. ${advice} If it was removed, run \`blackstart doctor\`.`);
  return parseConfig(text, name);
}

/** For the way out, which a config that is gone, invalid or out of reach must not bar. */
export async function configIfAny(api: KubeApi, namespace: string): Promise<Config | undefined> {
  try {
    return await installedConfig(api, namespace);
  } catch (error) {
    if (hasStatus(error, 403) || (error instanceof UserError && !(error instanceof ApiError))) return undefined;
    throw error;
  }
}

/** Connects to the cluster and reads the config that Blackstart runs with there. */
export async function openInstallation(options: InstallationOptions): Promise<{ api: KubeApi; config: Config }> {
  const api = await KubeApi.connect(options);
  const { config: file, namespace } = options;
  return { api, config: await (file ? loadConfig(file, namespace) : installedConfig(api, namespace)) };
}

/** For a command whose `--namespace` means something else: the mirrors say where Blackstart is. */
export async function findInstalledConfig({ kubeconfig, context }: ClusterOptions): Promise<Config> {
  const api = await KubeApi.connect({ kubeconfig, context });
  try {
    const home = await unlessStatus(api.configurations().then(installedIn), 403);
    return await installedConfig(api, home ?? 'blackstart', 'Pass --config.');
  } finally {
    api.close();
  }
}
