import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Json } from './api.ts';
import { images } from './objects.ts';
import { passPrecedenceOn } from './precedence.ts';

export const cniFolder = '/var/lib/cni/net.d';

export const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${images.pause}"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "${cniFolder}"
`;

/** The kubelet shares a machine with others, so it evicts nothing and changes no limit. */
export function kubeletConfig(clientCAFile: string): Json {
  return {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    authentication: { x509: { clientCAFile } },
    cgroupDriver: 'cgroupfs',
    enforceNodeAllocatable: [],
    evictionHard: { 'memory.available': '0%', 'nodefs.available': '0%', 'imagefs.available': '0%' },
    imageGCHighThresholdPercent: 100,
    failSwapOn: false,
    oomScoreAdj: 0,
    maxOpenFiles: Number(/Max open files\s+\d+\s+(\d+)/.exec(readFileSync('/proc/self/limits', 'utf8'))?.[1]),
    volumePluginDir: '/var/lib/kubelet/volume-plugins',
    resolvConf: '',
    // Nothing answers there. Without the setting, every pod gets a warning event.
    clusterDNS: ['10.96.0.10'],
  };
}

/** Makes a cgroup in each hierarchy, so that nodes do not take each other's pods for strays. Returns the folders. */
export function createCgroups(name: string): string[] {
  const mounts = readFileSync('/proc/mounts', 'utf8').matchAll(/^\S+ (\S+) cgroup2? (\S+)/gm);
  const memberships = [...readFileSync('/proc/self/cgroup', 'utf8').matchAll(/^\d+:([^,:]+)[^:]*:(.*)$/gm)];
  return [...mounts].map(([, mountPoint = '', options = '']) => {
    // Version 2 gives no controllers to the children of a cgroup with processes in it, so there it is the root's child.
    const own = memberships.find(([, controller = '']) => options.split(',').includes(controller))?.[2];
    const parent = join(mountPoint, own ?? '/');
    const folder = join(parent, name);
    mkdirSync(folder);
    passPrecedenceOn(folder);
    if (options.split(',').includes('cpuset')) {
      for (const file of ['cpuset.cpus', 'cpuset.mems'])
        writeFileSync(join(folder, file), readFileSync(join(parent, file)));
    }
    return folder;
  });
}
