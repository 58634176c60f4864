import type { Finding } from '../finding.ts';
import type { ApiFailure, Snapshot } from '../snapshot.ts';

interface Cause {
  applies(failure: ApiFailure): boolean;
  summary: string;
  fix: string;
}

function coded(pattern: RegExp): Cause['applies'] {
  return ({ status, code = '' }) => status === 0 && pattern.test(code);
}

/** The first that applies is the one. */
const CAUSES: Cause[] = [
  {
    applies: coded(/^(ENOTFOUND|EAI_)/),
    summary: 'DNS: its host name does not resolve',
    fix: "Check the kubeconfig's server, that the cluster still exists, and the VPN or resolver that a private endpoint needs.",
  },
  {
    applies: coded(/^ECONNREFUSED$/),
    summary: 'TCP: the connection was refused',
    fix: 'Nothing listens at that address. Check the port, and that kube-apiserver and its load balancer or tunnel are running.',
  },
  {
    applies: coded(/^(ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN))$/),
    summary: 'TCP: no answer came from its address',
    fix: "Check the VPN, the firewall and the endpoint's list of allowed addresses, and that the control plane is running.",
  },
  {
    applies: (failure) => failure.status === 401 || coded(/ALERT_(.*CERTIFICATE|UNKNOWN_CA)|^ERR_OSSL/)(failure),
    summary: 'credentials: they are missing, expired or not accepted',
    fix: "Log in again or fetch a new kubeconfig, and check that its credential plugin runs and this machine's clock is right.",
  },
  {
    applies: coded(/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/),
    summary: 'TLS: its certificate is not valid at this time',
    fix: "Check this machine's clock, then renew the API server's certificate.",
  },
  {
    applies: coded(/^ERR_TLS_CERT_ALTNAME_INVALID$/),
    summary: 'TLS: its certificate is for another name',
    fix: 'Use a name that the certificate lists, or set tls-server-name in the kubeconfig.',
  },
  {
    applies: coded(/CERT|SIGNATURE/),
    summary: "TLS: the kubeconfig's CA did not sign its certificate",
    fix: 'Fetch a new kubeconfig if the cluster was rebuilt. Otherwise look for a proxy that intercepts TLS.',
  },
  {
    applies: coded(/^(EPROTO|ECONNRESET|EPIPE|ERR_SSL|ERR_TLS)/),
    summary: 'TLS: the connection broke off',
    fix: 'Check that the port is the one for HTTPS, and that a load balancer in front of it has a healthy target.',
  },
];

const OTHER = {
  summary: 'what answers there is not a working API server',
  fix: "Check the kubeconfig's server, any proxy or load balancer on the way, and the logs of kube-apiserver and etcd.",
};

export function apiServer({ server, unreachable, addresses }: Snapshot): Finding[] {
  if (!unreachable) return [];
  const { summary, fix } = CAUSES.find(({ applies }) => applies(unreachable)) ?? OTHER;
  const resolved = [...addresses]
    .filter(([host, found]) => found.length > 0 && !found.includes(host))
    .map(([host, found]) => `${host} resolves to ${found.join(', ')}`);
  return [
    {
      check: 'api-server',
      severity: 'error',
      summary: `Cannot use the API server at ${server}. ${summary[0]?.toUpperCase()}${summary.slice(1)}`,
      evidence: [unreachable.message, ...resolved],
      fix,
    },
  ];
}
