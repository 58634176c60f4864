import type { Analysis } from '../../model/analysis.ts';
import { workloadsWithRole } from '../../model/roles.ts';
import type { Snapshot, Workload } from '../../model/snapshot.ts';
import { nameOf, type Stalls, troubleOf } from '../../model/workloads.ts';
import { conditionOf, idOf } from '../../objects/kinds.ts';
import { capitalised } from '../../text.ts';
import { firstFew, type Problem } from '../finding.ts';

/** By the socket's error code, or the HTTP status. The first that applies is the one. */
const CAUSES = [
  {
    code: /^(ENOTFOUND|EAI_)/,
    summary: 'DNS: its host name does not resolve',
    fix: "Check the kubeconfig's server, that the cluster still exists, and the VPN or resolver that a private endpoint needs.",
  },
  {
    code: /^ECONNREFUSED$/,
    summary: 'TCP: the connection was refused',
    fix: 'Nothing listens at that address. Check the port, and that kube-apiserver and its load balancer or tunnel are running.',
  },
  {
    code: /^(ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN))$/,
    summary: 'TCP: no answer came from its address',
    fix: "Check the VPN, the firewall and the endpoint's list of allowed addresses, and that the control plane is running.",
  },
  {
    code: /^401$|ALERT_(.*CERTIFICATE|UNKNOWN_CA)|^ERR_OSSL/,
    summary: 'credentials: they are missing, expired or not accepted',
    fix: "Log in again or fetch a new kubeconfig, and check that its credential plugin runs and this machine's clock is right.",
  },
  {
    code: /^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/,
    summary: 'TLS: its certificate is not valid at this time',
    fix: "Check this machine's clock, then renew the API server's certificate.",
  },
  {
    code: /^ERR_TLS_CERT_ALTNAME_INVALID$/,
    summary: 'TLS: its certificate is for another name',
    fix: 'Use a name that the certificate lists, or set tls-server-name in the kubeconfig.',
  },
  {
    code: /CERT|SIGNATURE/,
    summary: "TLS: the kubeconfig's CA did not sign its certificate",
    fix: 'Fetch a new kubeconfig if the cluster was rebuilt. Otherwise look for a proxy that intercepts TLS.',
  },
  {
    code: /^(EPROTO|ECONNRESET|EPIPE|ERR_SSL|ERR_TLS)/,
    summary: 'TLS: the connection broke off',
    fix: 'Check that the port is the one for HTTPS, and that a load balancer in front of it has a healthy target.',
  },
];

const OTHER = {
  summary: 'what answers there is not a working API server',
  fix: "Check the kubeconfig's server, any proxy or load balancer on the way, and the logs of kube-apiserver and etcd.",
};

export function apiServer({ snapshot: { server, unreachable, addresses } }: Analysis): Problem | undefined {
  if (!unreachable) return undefined;
  const { summary, fix } = CAUSES.find(({ code }) => code.test(`${unreachable.status || unreachable.code}`)) ?? OTHER;
  const resolved = [...addresses]
    .filter(([host, found]) => found.length > 0 && !found.includes(host))
    .map(([host, found]) => `${host} resolves to ${found.join(', ')}`);
  return {
    severity: 'error',
    summary: `Cannot use the API server at ${server}. ${capitalised(summary)}`,
    evidence: [unreachable.message, ...resolved],
    fix,
  };
}

const EFFECT =
  'Clients that list every API, such as kubectl, Helm and Flux, warn or fail, and namespaces cannot finish deleting.';

export function discovery({ snapshot: { apiservices, discovery: failures } }: Analysis): Problem[] {
  const unexplained = new Map(failures);
  const unavailable = apiservices.flatMap((apiService): Problem | [] => {
    const available = conditionOf(apiService, 'Available');
    if (available?.status !== 'False') return [];
    const { name } = apiService.metadata;
    const [version, ...group] = name.split('.');
    unexplained.delete(`/apis/${group.join('.')}/${version}`);
    const { service } = apiService.spec;
    return {
      severity: 'error',
      summary: `APIService ${name} is unavailable, so discovery fails`,
      evidence: [`${available.reason}: ${available.message}`, EFFECT],
      fix: `Bring ${service ? `Service ${service.namespace}/${service.name}` : 'its server'} back or, if it was removed on purpose, run \`kubectl delete apiservice ${name}\`.`,
    };
  });
  const failing = [...unexplained].map(([path, failure]): Problem => {
    const empty = failure === 'empty';
    return {
      severity: empty ? 'warning' : 'error',
      summary: `Discovery of ${path} ${empty ? 'returns no resources' : 'fails'}`,
      evidence: [empty ? 'Some clients report this as an error with an empty response.' : failure.message, EFFECT],
      fix: empty
        ? 'Give the server behind it something to serve, such as a first external metric, or upgrade the client.'
        : 'Check the server behind its APIService, and any proxy between here and the API server.',
    };
  });
  return [...unavailable, ...failing];
}

/** kops creates its DNS records with this address, and dns-controller replaces it once it runs. */
export const KOPS_PLACEHOLDER = '203.0.113.123';

export function dnsControllerOf({ deployments }: Snapshot): Workload | undefined {
  return deployments.find((each) => idOf(each) === 'kube-system/dns-controller');
}

function controllerFindings(snapshot: Snapshot, refusals: Stalls): Problem | undefined {
  const controller = dnsControllerOf(snapshot);
  const trouble = controller && troubleOf(controller, snapshot, refusals);
  if (!trouble) return undefined;
  const webhook = refusals.get(nameOf(controller))?.webhook;
  return {
    severity: 'error',
    summary: "dns-controller cannot start, so the API's DNS records will not follow the control plane",
    evidence: [trouble],
    fix: webhook
      ? `Webhook "${webhook}" is in its way. Restore that webhook's server or exempt kube-system from it, then run \`blackstart wake\`.`
      : 'Run `kubectl -n kube-system describe pods -l k8s-app=dns-controller`, and read its log for errors from the DNS provider.',
  };
}

export function kopsDns({ snapshot, refusals }: Analysis): Problem[] {
  const stale = [...snapshot.addresses].filter(([, addresses]) => addresses.includes(KOPS_PLACEHOLDER));
  const placeholders = stale.map(
    ([host]): Problem => ({
      severity: 'error',
      summary: `${host} still resolves to kops' placeholder ${KOPS_PLACEHOLDER}`,
      evidence: [
        'dns-controller replaces that address once it runs on a control-plane node. doctor did not connect to it.',
      ],
      fix: 'A new cluster needs a few minutes. After that, run doctor on a control-plane node with a kubeconfig for https://127.0.0.1, to see what stops dns-controller.',
    }),
  );
  return [controllerFindings(snapshot, refusals) ?? [], placeholders].flat();
}

function minorOf(version: string | undefined): number {
  return Number(/(?:^|:)v?1\.(\d+)\.\d/.exec(version ?? '')?.[1]);
}

/** Kubernetes' version skew policy, in minor versions from the API server's. */
const NODE_SKEW = {
  oldest: -3,
  newest: 0,
  fix: 'Keep it at most three minor versions behind the API server, and never ahead.',
};
const CLIENT_SKEW = { oldest: -1, newest: 1, fix: 'Install one within one minor version of the API server.' };

export function versionSkew({ snapshot }: Analysis): Problem[] {
  const { server, kubectl } = snapshot.versions;
  const kubelets = snapshot.nodes.map(({ metadata, status }) => [
    `Node ${metadata.name}`,
    status.nodeInfo.kubeletVersion,
  ]);
  const imageOf = (workload: Workload) => [nameOf(workload), workload.spec.template.spec.containers[0]?.image];
  const components = [
    { name: 'kubectl', ...CLIENT_SKEW, seen: [['This machine', kubectl]] },
    { name: 'The kubelet', ...NODE_SKEW, seen: kubelets },
    { name: 'kube-proxy', ...NODE_SKEW, seen: workloadsWithRole('kube-proxy', snapshot).map(imageOf) },
  ];
  return components.flatMap(({ name, oldest, newest, fix, seen }) => {
    const evidence = seen.flatMap(([where, version]) => {
      const skew = minorOf(version) - minorOf(server);
      return skew < oldest || skew > newest ? `${where} has ${version}` : [];
    });
    const summary = `${name} is outside the supported skew from the API server's ${server}`;
    return evidence.length > 0 ? { severity: 'warning', summary, evidence: firstFew(evidence), fix } : [];
  });
}
