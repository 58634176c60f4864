import { unique } from '../../collections.ts';
import type { Analysis } from '../../model/analysis.ts';
import { ROLES, workloadsWithRole } from '../../model/roles.ts';
import { failingContainers, isAiling, type Pod, type Snapshot } from '../../model/snapshot.ts';
import { eventsByObject, nameOf, podsOf, type Stalls, whyAiling } from '../../model/workloads.ts';
import { idOf, isReady } from '../../objects/kinds.ts';
import { firstFew, listOf, type Problem } from '../finding.ts';

/** As Go, and Rust's hyper in Linkerd, word it. */
const TIMED_OUT = /i\/o timeout|timed out|deadline exceeded|Client\.Timeout|no route to host|network is unreachable/i;

function apiAddress({ services }: Snapshot): string | undefined {
  const address = services.find((service) => idOf(service) === 'default/kubernetes')?.spec.clusterIP;
  return address && /^[\da-f.:]+$/i.test(address) ? address : undefined;
}

/** Those that fail because they cannot reach the API server's ClusterIP. */
export function timedOutPods(snapshot: Snapshot): { pod: Pod; line: string }[] {
  const address = apiAddress(snapshot);
  if (!address) return [];
  const events = eventsByObject(snapshot);
  const mention = new RegExp(`(?<![\\d.])${address.replaceAll('.', '\\.')}(\\]?:443|/)`);
  return snapshot.pods.filter(isAiling).flatMap((pod) => {
    const states = failingContainers(pod).flatMap(({ state, lastState }) => [state.terminated, lastState.terminated]);
    const messages = [...states, ...(events.get(`Pod ${idOf(pod)}`) ?? [])].map((each) => each?.message);
    const lines = [snapshot.logs.get(idOf(pod)), ...messages].join('\n').split('\n');
    const line = lines.findLast((each) => mention.test(each) && TIMED_OUT.test(each));
    return line ? [{ pod, line }] : [];
  });
}

interface NetworkGap {
  text: string;
  webhook?: string;
}

function gapsOn(nodes: readonly string[], snapshot: Snapshot, refusals: Stalls): NetworkGap[] {
  return (['kube-proxy', 'cni'] as const).flatMap((role) => {
    const workloads = workloadsWithRole(role, snapshot);
    const pods = workloads.flatMap((workload) => podsOf(workload, snapshot.pods));
    const lacking = nodes.filter((node) => !pods.some((pod) => pod.spec.nodeName === node && isReady(pod)));
    // Some CNIs replace kube-proxy, and some distributions build both into the node.
    if (workloads.length === 0 || lacking.length === 0) return [];
    const { webhook, message } = workloads.map((workload) => refusals.get(nameOf(workload))).find(Boolean) ?? {};
    const ailing = pods.find((pod) => lacking.includes(pod.spec.nodeName ?? ''));
    const otherwise = ailing ? `pod ${idOf(ailing)} ${whyAiling(ailing)}` : 'it has no pod there';
    const what = `${ROLES[role].title} (${listOf(workloads.map(nameOf))}) is not working on ${listOf(lacking)}`;
    return { text: `${what}: ${message ? `its pods are refused: ${message}` : otherwise}`, webhook };
  });
}

function fixFor(gaps: readonly NetworkGap[]): string {
  const webhook = gaps.find((gap) => gap.webhook)?.webhook;
  if (webhook)
    return `Webhook "${webhook}" is the cause. Run \`blackstart rescue\`, or restore its server and run \`blackstart wake\`.`;
  if (gaps.length > 0) return 'No webhook is the cause. Get those network pods running, and these pods will recover.';
  return "No network pod is seen to be missing there. Check NetworkPolicies, and the firewall between the nodes and the API server's endpoints.";
}

export function clusterIp({ snapshot, refusals }: Analysis): Problem | undefined {
  const [address, victims] = [apiAddress(snapshot), timedOutPods(snapshot)];
  if (victims.length === 0) return undefined;
  const lines = victims.map(({ pod, line }) => `Pod ${idOf(pod)} on ${pod.spec.nodeName}: ${line.slice(-240)}`);
  const gaps = gapsOn(unique(victims.flatMap(({ pod }) => pod.spec.nodeName ?? [])), snapshot, refusals);
  return {
    severity: 'error',
    summary: `Pods time out on ${address}, the ClusterIP of the API server`,
    evidence: [
      ...gaps.map(({ text }) => text),
      ...firstFew(lines, 5),
      `${address} is not meant to match the endpoints of Service default/kubernetes. It is virtual, and works only where kube-proxy or the CNI translates it.`,
    ],
    fix: fixFor(gaps),
  };
}
