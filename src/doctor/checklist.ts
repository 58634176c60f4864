import { dnsControllerOf } from './checks/kops-dns.ts';
import { type Finding, SEVERITIES, type Severity } from './finding.ts';
import type { Hook } from './hooks.ts';

import type { Resource, Snapshot } from './snapshot.ts';

/** A check that had something to look at, or that found something. */
export interface Checked {
  check: string;
  /** What holds if it passed. */
  title: string;
  result: 'passed' | Severity;
}

type Grounds = (snapshot: Snapshot, hooks: readonly Hook[]) => unknown;

const webhooks: Grounds = ({ blind }) => !blind;
const live: Grounds = ({ server, unreachable, complete }) => server && !unreachable && complete.size > 0;
const shows =
  (...resources: Resource[]): Grounds =>
  (snapshot) =>
    resources.every(
      (resource) => snapshot.complete.has(resource) || snapshot[resource].some(({ metadata }) => metadata.uid),
    );

/** A tick means that something was checked, so each check names its grounds. */
const CHECKLIST: [check: string, title: string, grounds: Grounds][] = [
  ['api-server', 'the API server answers', live],
  ['unseen-webhooks', 'nothing is known to register webhooks that were not seen', webhooks],
  ['deadlock', 'no webhook must admit what its own server needs in order to start', webhooks],
  ['timeouts', "no timeouts add up past a write's deadline in a start", webhooks],
  [
    'conversion',
    'no conversion webhook holds up a start',
    ({ complete, customresourcedefinitions: seen }) => complete.has('customresourcedefinitions') || seen.length > 0,
  ],
  ['system-writes', 'no webhook refuses the system writes that only some starts need', webhooks],
  ['slow-lease', 'no webhook can hold a system Lease for long', webhooks],
  ['drain', 'no webhook can hold up a drain', webhooks],
  [
    'webhook-service',
    'every webhook has a ready server',
    ({ blind, complete }) => !blind && complete.has('services') && complete.has('endpointslices'),
  ],
  [
    'webhook-ca',
    "no webhook's CA is about to expire",
    (_snapshot, hooks) => hooks.some(({ webhook }) => webhook.clientConfig.caBundle),
  ],
  ['parking', 'nothing is parked without a live mirror', webhooks],
  ['config', 'the config is valid', ({ config, blind }) => config && !blind],
  [
    'mirrors',
    'every mirror is current, and its source is parked',
    ({ config }, hooks) => config && hooks.some(({ source }) => source),
  ],
  ['stalled-workloads', 'no webhook keeps a workload from creating pods', shows('deployments', 'events')],
  ['cluster-ip', "no failing pod times out on the API server's ClusterIP", shows('pods', 'services')],
  ['kops-dns', "kops' dns-controller runs", (snapshot) => dnsControllerOf(snapshot)?.metadata.uid],
  ['discovery', 'every API group answers', live],
  [
    'flux',
    'no Flux Kustomization is stuck',
    ({ kustomizations }) => kustomizations.some(({ metadata }) => metadata.uid),
  ],
  [
    'version-skew',
    'kubectl, the kubelets and kube-proxy are within the supported skew',
    ({ versions }) => versions.server,
  ],
];

export function checklist(findings: readonly Finding[], snapshot: Snapshot, hooks: readonly Hook[]): Checked[] {
  return CHECKLIST.flatMap(([check, title, grounds]) => {
    const own = findings.filter((finding) => finding.check === check);
    const worst = SEVERITIES.find((each) => own.some(({ severity }) => severity === each));
    return worst || grounds(snapshot, hooks) ? { check, title, result: worst ?? 'passed' } : [];
  });
}
