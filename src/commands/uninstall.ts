import { uninstall } from '../adoption/uninstall.ts';
import { KubeApi } from '../cluster/api.ts';
import type { ClusterOptions } from '../cluster/credentials.ts';
import { print } from './output.ts';

export async function run(options: ClusterOptions & { namespace: string }): Promise<void> {
  await uninstall(await KubeApi.connect(options), options.namespace, print);
}
