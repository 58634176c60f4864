import { uninstall } from '../adoption/uninstall.ts';
import { KubeApi } from '../kube/api.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import { print } from './output.ts';

export async function run(options: ClusterOptions & { namespace: string }): Promise<void> {
  await uninstall(await KubeApi.connect(options), options.namespace, print);
}
