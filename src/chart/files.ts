import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseManifests } from '../manifests/manifests.ts';
import { shipped } from '../shipped.ts';

const objectsOf = (path: string) => parseManifests(readFileSync(path, 'utf8'), path).map(({ object }) => object);

/** The chart that came with this command. */
export const CHART_PATH = shipped('deploy/helm/blackstart');

export function chartDefaults(): Record<string, unknown> & { config: Record<string, unknown> } {
  return objectsOf(join(CHART_PATH, 'values.yaml'))[0] as ReturnType<typeof chartDefaults>;
}

export interface ProxyPod {
  metadata: { labels: Record<string, string> };
  spec: {
    hostNetwork: boolean;
    tolerations: { key: string }[];
    containers: [
      { image: string; ports: [listen: { name: string; containerPort: number }, admin: { containerPort: number }] },
    ];
  };
}

/** The proxy's pod as the chart makes it. It was rendered in advance, since Helm may not be installed. */
export function proxyPod({ hostNetwork = false, image = '', port = 0 } = {}): ProxyPod {
  const pod = objectsOf(shipped('deploy/proxy-pods.json'))[Number(hostNetwork)] as unknown as ProxyPod;
  const [container] = pod.spec.containers;
  container.image = image || container.image;
  if (port) container.ports[0] = { name: `https-${port}`, containerPort: port };
  return pod;
}
