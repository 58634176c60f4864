import type { LiveText } from '../config/reload.ts';
import type { KubeApi } from './api.ts';
import { CONFIG_KEY, configMapPath } from './records.ts';
import type { Raw } from './schema.ts';
import { Watch } from './watch.ts';

/**
 * Follows the ConfigMap that the config file is mounted from. The kubelet takes up to 90 s to pass a change on.
 * It begins when it is first asked, because a watch would keep alive a process that has failed to start.
 */
export function followConfigMap(api: KubeApi, namespace: string, name: string): LiveText {
  let watch: Watch<Raw<'configmaps'>> | undefined;
  return () => {
    watch ??= new Watch(api, configMapPath(namespace), {
      query: { fieldSelector: `metadata.name=${name}` },
      changed: () => undefined,
    });
    return { text: watch.items[0]?.data?.[CONFIG_KEY], inTouch: watch.synced && !watch.error };
  };
}
