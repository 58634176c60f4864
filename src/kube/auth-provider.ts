// Imported only for a kubeconfig that has an auth-provider, because the library takes 0.6 s and 80 MB.
import type { OutgoingHttpHeaders } from 'node:http';
import { KubeConfig } from '@kubernetes/client-node';
import type { KubeContext } from './kubeconfig.ts';

/** For OIDC and the like. The function that it returns adds a credential to the headers of one call. */
export function authProviderOf(
  server: string,
  { name, user }: KubeContext,
): (headers: OutgoingHttpHeaders) => Promise<void> {
  const library = new KubeConfig();
  library.loadFromClusterAndUser({ name, server, skipTLSVerify: false }, { name, authProvider: user['auth-provider'] });
  return (headers) => library.applyToHTTPSOptions({ headers });
}
