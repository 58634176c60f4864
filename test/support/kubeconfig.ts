import { join } from 'node:path';
import { tempFolder } from './folder.ts';
import { ca } from './pki.ts';

/** The path of a kubeconfig that trusts the tests' CA. */
export function kubeconfigFor(server, user = { token: 'test' }) {
  const kubeconfig = {
    clusters: [{ name: 'test', cluster: { server, 'certificate-authority-data': btoa(ca.cert) } }],
    users: [{ name: 'test', user }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    'current-context': 'test',
  };
  return join(tempFolder({ kubeconfig }), 'kubeconfig');
}
