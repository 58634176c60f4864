import { writeFileSync } from 'node:fs';
import { mustRun, run } from './processes.ts';

/** The address of the control plane and of the test itself. Nodes and pods can reach it, and it is their router. */
export const hostAddress = '10.0.0.1';
export const serviceRange = '10.96.0.0/16';
export const apiServiceAddress = '10.96.0.1';
export const podPrefix = '10.244';
export const podRange = `${podPrefix}.0.0/16`;

/** What a packet meets on its way to a node that is gone, or to one of its pods. */
export type DeadAddresses = 'refuse' | 'drop';

export interface NodeLink {
  name: string;
  address: string;
  podRange: string;
}

function ip(commands: string[], ...options: string[]): Promise<string> {
  return mustRun('ip', [...options, '-batch', '-'], { input: commands.join('\n') });
}

/** Replaces whatever an earlier cluster left in this network namespace. */
export async function resetNetwork(): Promise<void> {
  await run('ip', ['link', 'delete', 'lan']);
  await ip([
    // A bridge would otherwise take the hardware address of a port, and change it when that node goes.
    'link add lan address 02:00:00:00:00:01 type bridge',
    `address add ${hostAddress}/24 dev lan`,
    'link set lan up',
    // Without a route, a connection to a ClusterIP fails before it can be translated.
    `route add ${serviceRange} dev lan`,
  ]);
  const settings = { ip_forward: 1, 'conf/all/send_redirects': 0, 'conf/lan/send_redirects': 0, icmp_ratelimit: 0 };
  for (const [name, value] of Object.entries(settings)) writeFileSync(`/proc/sys/net/ipv4/${name}`, `${value}`);
  // A node must translate ClusterIPs itself: until its kube-proxy runs, they time out.
  const untranslated = `-A PREROUTING -i lan -d ${serviceRange} -j DROP`;
  const input = ['*nat', 'COMMIT', '*filter', 'COMMIT', '*raw', untranslated, 'COMMIT', ''].join('\n');
  await mustRun('iptables-restore', [], { input });
}

/**
 * Drops the control plane's packets to a ClusterIP that has no endpoints, which kube-proxy would refuse at once. Call it
 * once kube-proxy has written its rules, so that this one comes first.
 */
export async function dropUnservedClusterIps(): Promise<void> {
  await mustRun('iptables', ['--wait', '-I', 'OUTPUT', '-d', serviceRange, '-j', 'DROP']);
}

let lastNode = 10;

/** Makes the network namespace of a node, with a name and addresses that no earlier node of this process had. */
export async function plugIn(): Promise<NodeLink> {
  const number = ++lastNode;
  const link = { name: `node-${number}`, address: `10.0.0.${number}`, podRange: `${podPrefix}.${number}.0/24` };
  await run('ip', ['netns', 'delete', link.name]);
  await run('ip', ['link', 'delete', link.name]);
  await ip([
    `netns add ${link.name}`,
    `link add ${link.name} type veth peer name eth0 netns ${link.name}`,
    `link set ${link.name} master lan up`,
    `route add ${link.podRange} via ${link.address}`,
  ]);
  // As a /32, so that traffic between nodes also passes the router, where `unplug` decides its fate.
  const inside = [`address add ${link.address}/32 dev eth0`, `route add default via ${hostAddress} dev eth0 onlink`];
  await ip(['link set lo up', 'link set eth0 up', ...inside], '-netns', link.name);
  return link;
}

export async function unplug(link: NodeLink, deadAddresses: DeadAddresses): Promise<void> {
  const verdict = deadAddresses === 'drop' ? '-j DROP' : '-p tcp -j REJECT --reject-with tcp-reset';
  const rules = ['OUTPUT', 'FORWARD'].map((chain) => `-I ${chain} -d ${link.address},${link.podRange} ${verdict}`);
  await mustRun('iptables-restore', ['--noflush'], { input: ['*filter', ...rules, 'COMMIT', ''].join('\n') });
  await ip([`link delete ${link.name}`, `netns delete ${link.name}`]);
}
