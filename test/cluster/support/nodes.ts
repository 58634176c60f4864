import { mkdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { networkAddOns } from './add-ons.ts';
import type { Api, Json } from './api.ts';
import type { Cluster } from './cluster.ts';
import { cloneImageStore } from './image-store.ts';
import { type DeadAddresses, type NodeLink, plugIn, unplug } from './network.ts';
import { containerdConfig, createCgroups, kubeletConfig } from './node-config.ts';
import { type Daemon, flags, waitFor } from './processes.ts';
import { requireSandbox } from './sandbox.ts';

export interface Node extends NodeLink {
  /** When the machine was switched on, by `Date.now()`. */
  startedAt: number;
  kubeletLog(): string;
  /** Waits until it can run ordinary pods, and they can reach Services. */
  waitUntilReady(): Promise<void>;
  /** Ends the node and its pods at once. Nobody is told, so its objects and endpoints stay in the API. */
  powerCut(deadAddresses?: DeadAddresses): Promise<void>;
}

const nodesOf = new WeakMap<Cluster, Node[]>();

async function prepareDisk(cluster: Cluster, name: string): Promise<string> {
  const imageStore = process.env.BLACKSTART_IMAGES;
  if (!imageStore) throw new Error('A node needs images. Run test/cluster/run.sh without --no-images.');
  const disk = join(cluster.folder, name);
  mkdirSync(disk);
  writeFileSync(join(disk, 'containerd.toml'), containerdConfig);
  await cloneImageStore(imageStore, join(disk, 'containerd'));
  return disk;
}

async function switchOn(cluster: Cluster, { name, address }: NodeLink, disk: string): Promise<Daemon> {
  const logs = join(cluster.logFolder, name);
  mkdirSync(logs);
  const kubeletFlags = flags({
    config: cluster.writeFile('kubelet.json', kubeletConfig(cluster.ca.certFile)),
    kubeconfig: await cluster.kubeconfigFor(`system:node:${name}`, ['system:nodes']),
    'node-ip': address,
  });
  // sandbox.sh finds the cgroups by the run's name, and removes them.
  const cgroups = createCgroups(`${basename(requireSandbox())}-${basename(cluster.folder)}-${name}`);
  const joinCgroups = `${cgroups.map((folder) => `echo $$ >'${folder}/cgroup.procs'; `).join('')}exec "$@"`;
  const isolate = `nsenter --net=/run/netns/${name} unshare --mount --pid --uts --ipc --cgroup --fork --mount-proc --kill-child`;
  const init = ['bash', join(import.meta.dirname, 'node-init.sh'), disk, logs, ...kubeletFlags];
  return cluster.spawn(`${name}/kubelet`, 'sh', ['-ec', joinCgroups, name, ...isolate.split(' '), ...init]);
}

export function isReady({ status }: Json): boolean {
  return status?.conditions?.some((condition: Json) => condition.type === 'Ready' && condition.status === 'True');
}

async function canRunPods({ api }: Cluster, name: string): Promise<boolean> {
  const node = await api.read(`/api/v1/nodes/${name}`);
  const query = `labelSelector=app=kube-proxy&fieldSelector=spec.nodeName=${name}`;
  const kubeProxies = await api.list(`/api/v1/namespaces/kube-system/pods?${query}`);
  return isReady(node) && !node.spec.taints && kubeProxies.some(isReady);
}

/**
 * Switches on a machine with a new name, new addresses and nothing but images on its disk. It does not wait, since the
 * node may never be let in. The first boot also installs the CNI and kube-proxy.
 */
export async function bootNode(cluster: Cluster): Promise<Node> {
  if (!nodesOf.has(cluster)) {
    nodesOf.set(cluster, []);
    await cluster.apply(networkAddOns(cluster.options.cni));
  }
  const link = await plugIn();
  const disk = await prepareDisk(cluster, link.name);
  const machine = await switchOn(cluster, link, disk);
  let poweredOff: Promise<void> | undefined;
  const node: Node = {
    ...link,
    startedAt: Date.now(),
    kubeletLog: machine.log,
    async waitUntilReady() {
      await machine.waitFor(`${link.name} to be ready`, () => canRunPods(cluster, link.name));
    },
    powerCut(deadAddresses = 'refuse') {
      // The cable goes first, or the dying processes would close their connections properly.
      poweredOff ??= unplug(link, deadAddresses).then(() => machine.stop());
      return poweredOff;
    },
  };
  nodesOf.get(cluster)?.push(node);
  cluster.onStop(() => node.powerCut());
  return node;
}

/** Boots nodes and waits until all are ready. */
export async function addNodes(cluster: Cluster, count = 1): Promise<Node[]> {
  const nodes: Node[] = [];
  while (nodes.length < count) nodes.push(await bootNode(cluster));
  await Promise.all(nodes.map((node) => node.waitUntilReady()));
  return nodes;
}

/** Rules cover this user's deletion of a Node, and not an administrator's. */
function asCloud({ api }: Cluster): Api {
  return api.as('system:cloud-controller-manager', ['system:masters']);
}

/**
 * Deletes a dead node's object and its pods, as a cloud's controllers would. Webhooks on DELETE can refuse this, so the
 * pods of `exceptNamespaces` are left to Kubernetes' own collector.
 */
export async function forgetNode(cluster: Cluster, { name }: Node, exceptNamespaces: string[] = []): Promise<void> {
  const api = asCloud(cluster);
  const selector = [`spec.nodeName=${name}`, ...exceptNamespaces.map((each) => `metadata.namespace!=${each}`)];
  const remove = async (path: string) => {
    const { status, body } = await api.delete(`${path}?gracePeriodSeconds=0`);
    if (status >= 300 && status !== 404) throw new Error(body.message);
  };
  await waitFor(`${name} and its pods to be deleted`, async () => {
    await remove(`/api/v1/nodes/${name}`);
    const pods = await api.list(`/api/v1/pods?fieldSelector=${selector.join(',')}`);
    await Promise.all(
      pods.map(({ metadata }) => remove(`/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`)),
    );
    // A Job's pod lingers for as long as a webhook refuses the removal of its finalizer.
    return pods.every(({ metadata }) => metadata.deletionTimestamp && metadata.finalizers);
  });
}

interface Night {
  deadAddresses?: DeadAddresses;
  forget?: boolean;
  /** As for `forgetNode`. */
  exceptNamespaces?: string[];
}

/** The start of a night at zero nodes. With `forget: false` the API goes on listing the dead nodes and endpoints. */
export async function scaleToZero(
  cluster: Cluster,
  { deadAddresses = 'refuse', forget = true, exceptNamespaces }: Night = {},
): Promise<void> {
  const nodes = nodesOf.get(cluster) ?? [];
  for (const node of nodes) await node.powerCut(deadAddresses);
  if (!forget) return;
  // Every Node goes before any pod does, so that no replacement is scheduled to a dead one.
  await Promise.all(nodes.map(({ name }) => asCloud(cluster).delete(`/api/v1/nodes/${name}`)));
  await Promise.all(nodes.map((node) => forgetNode(cluster, node, exceptNamespaces)));
}
