import { workloadsWithRole } from '../boot/roles.ts';
import { type Finding, firstFew } from '../finding.ts';
import type { Snapshot } from '../snapshot.ts';
import { nameOf } from '../workloads.ts';

function minorOf(version: string | undefined): number {
  return Number(/(?:^|:)v?1\.(\d+)\.\d/.exec(version ?? '')?.[1]);
}

/** Kubernetes' version skew policy, in minor versions from the API server's. */
const NODE_POLICY = {
  oldest: -3,
  newest: 0,
  fix: 'Keep it at most three minor versions behind the API server, and never ahead.',
};
const CLIENT_POLICY = { oldest: -1, newest: 1, fix: 'Install one within one minor version of the API server.' };

export function versionSkew(snapshot: Snapshot): Finding[] {
  const { server, kubectl } = snapshot.versions;
  const components = [
    { name: 'kubectl', ...CLIENT_POLICY, seen: [['This machine', kubectl]] },
    {
      name: 'The kubelet',
      ...NODE_POLICY,
      seen: snapshot.nodes.map(({ metadata, status }) => [`Node ${metadata.name}`, status.nodeInfo.kubeletVersion]),
    },
    {
      name: 'kube-proxy',
      ...NODE_POLICY,
      seen: workloadsWithRole('kube-proxy', snapshot).map((each) => [
        nameOf(each),
        each.spec.template.spec.containers[0]?.image,
      ]),
    },
  ];
  return components.flatMap(({ name, oldest, newest, fix, seen }) => {
    const skewed = seen.filter(([, version]) => {
      const skew = minorOf(version) - minorOf(server);
      return skew < oldest || skew > newest;
    });
    if (skewed.length === 0) return [];
    const evidence = firstFew(skewed.map(([where, version]) => `${where} has ${version}`));
    return {
      check: 'version-skew',
      severity: 'warning',
      summary: `${name} is outside the supported skew from the API server's ${server}`,
      evidence,
      fix,
    };
  });
}
