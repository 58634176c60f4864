import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { suggest } from '../config/suggest.ts';
import { messageOf, UserError } from '../errors.ts';

export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
  /** Replaces the server of the kubeconfig, or the ClusterIP inside a pod. */
  apiServer?: string;
}

function kubeconfigFiles(flag: string | undefined): string[] {
  if (flag && !existsSync(flag)) throw new UserError(`cannot read the kubeconfig ${flag}: no such file`);
  if (flag) return [flag];
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  return (listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')]).filter((file) => existsSync(file));
}

/** Finds credentials as kubectl does. The library is imported here, on demand, because it takes 0.6 s and 80 MB. */
export async function loadCredentials(options: ClusterOptions): Promise<KubeConfig> {
  const files = kubeconfigFiles(options.kubeconfig);
  if (files.length === 0 && !process.env.KUBERNETES_SERVICE_HOST) {
    throw new UserError('found no cluster. Pass --kubeconfig, set KUBECONFIG, or create ~/.kube/config.');
  }
  const { KubeConfig } = await import('@kubernetes/client-node');
  const merged = new KubeConfig();
  if (files.length === 0) merged.loadFromCluster();
  // The library's own merge refuses a name that two files share. For kubectl the first file wins, as a look-up here does.
  for (const file of files) {
    const one = new KubeConfig();
    try {
      one.loadFromFile(file, { onInvalidEntry: 'filter' });
    } catch (error) {
      throw new UserError(`cannot read the kubeconfig ${file}: ${messageOf(error).split('\n')[0]}`);
    }
    merged.clusters.push(...one.clusters);
    merged.users.push(...one.users);
    merged.contexts.push(...one.contexts);
    merged.currentContext ||= one.currentContext;
  }

  const context = options.context ?? merged.currentContext;
  if (!context) throw new UserError('the kubeconfig has no current context. Pass --context.');
  const contexts = merged.contexts.map(({ name }) => name);
  if (!contexts.includes(context))
    throw new UserError(`the kubeconfig has no context "${context}". ${suggest(context, contexts)}`);
  merged.setCurrentContext(context);
  const cluster = merged.getCurrentCluster();
  if (!cluster) throw new UserError(`context "${context}" of the kubeconfig names a cluster that is not defined there`);
  const server = options.apiServer ?? cluster.server;
  if (!URL.canParse(server)) throw new UserError(`the server "${server}" of context "${context}" is not a URL`);
  merged.clusters = [{ ...cluster, server }];
  return merged;
}
