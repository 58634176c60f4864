import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { type OutgoingHttpHeaders, validateHeaderValue } from 'node:http';
import type { RequestOptions } from 'node:https';
import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { checkServerIdentity, createSecureContext, type PeerCertificate } from 'node:tls';
import { bareHost, hostAndPort } from '../addresses.ts';
import { orFail, UserError } from '../errors.ts';
import { readText } from '../manifests/files.ts';
import { forwardProxyFor } from './forward-proxy.ts';
import type { Cluster, KubeContext, User } from './kubeconfig.ts';

export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
  /** Replaces the server of the kubeconfig, or the ClusterIP inside a pod. */
  apiServer?: string;
  /** Where a pod's service account is mounted, if not in the usual place. */
  accountFolder?: string;
}

export interface Credentials {
  server: string;
  proxy: URL | undefined;
  /** The headers and TLS settings for one call. `refused` is to be called if it gets a 401. */
  forCall(signal?: AbortSignal): Promise<{ options: RequestOptions; refused?(): void }>;
}

const ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

function contextOfPod(accountFolder: string): KubeContext {
  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!port)
    throw new UserError(
      'KUBERNETES_SERVICE_HOST is set without KUBERNETES_SERVICE_PORT. Set it, or pass --kubeconfig.',
    );
  return {
    name: 'in-cluster',
    cluster: { server: `https://${hostAndPort(host, port)}`, 'certificate-authority': `${accountFolder}/ca.crt` },
    user: { tokenFile: `${accountFolder}/token` },
  };
}

/** An address with no scheme is plain HTTP, as it is for kubectl. */
function serverUrl(server: string | undefined, context: string): URL {
  if (!server) throw new UserError(`the cluster of context "${context}" has no server`);
  const url = URL.parse(server.includes('://') ? server : `http://${server}`);
  if (!url || !['http:', 'https:'].includes(url.protocol))
    throw new UserError(`the server ${JSON.stringify(server)} of context "${context}" is not a URL for HTTPS or HTTP`);
  return url;
}

function impersonation(user: User): Record<string, string[]> {
  const headers = { user: user.as, uid: user['as-uid'], group: user['as-groups'] };
  const extras = Object.entries(user['as-user-extra'] ?? {}).map(([key, values]) => {
    const escaped = encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
    return [`extra-${escaped}`, values] as const;
  });
  // Node writes headers as Latin-1, and the API server reads them as UTF-8.
  const asBytes = (value: string): string => Buffer.from(value).toString('latin1');
  return Object.fromEntries(
    [...Object.entries(headers), ...extras].flatMap(([name, values]) =>
      values?.length ? [[`impersonate-${name}`, [values].flat().map(asBytes)]] : [],
    ),
  );
}

/** Reads the file for each call. The last token serves while the file is being replaced, and so is missing or empty. */
function tokenSource({ token, tokenFile }: User): () => string | undefined {
  let last = token?.trim();
  if (!tokenFile) return () => last;
  const current = (): string => {
    try {
      last = readText(tokenFile, 'the token file').trim() || last;
    } catch (error) {
      if (!last) throw error;
    }
    if (!last) throw new UserError(`the token file ${tokenFile} is empty`);
    return last;
  };
  current();
  return current;
}

function pemOf(field: string, file: string | undefined, data: string | undefined): string | undefined {
  if (file && data) throw new UserError(`the kubeconfig has both ${field} and ${field}-data. Remove one.`);
  const pem = file ? readText(file, `the ${field}`) : data && Buffer.from(data, 'base64').toString();
  if (pem === undefined || pem.includes('-----BEGIN ')) return pem;
  throw new UserError(file ? `the ${field} ${file} is not PEM` : `the kubeconfig's ${field}-data is not PEM in base64`);
}

function authorityOf(cluster: Cluster): string | undefined {
  const ca = pemOf('certificate-authority', cluster['certificate-authority'], cluster['certificate-authority-data']);
  if (ca && cluster['insecure-skip-tls-verify'])
    throw new UserError('the kubeconfig has both a certificate-authority and insecure-skip-tls-verify. Remove one.');
  return ca;
}

/** Undefined if the user has none. */
function clientCertificateOf(user: User): { cert: string; key: string } | undefined {
  const cert = pemOf('client-certificate', user['client-certificate'], user['client-certificate-data']);
  if (!cert) return undefined;
  const key = pemOf('client-key', user['client-key'], user['client-key-data']);
  if (!key) throw new UserError('the kubeconfig has a client-certificate but no client-key');
  return { cert, key };
}

/** Through a tunnel, Node would compare the certificate of a server that has only an address with the proxy's name. */
function identityCheck(name: string): RequestOptions['checkServerIdentity'] {
  return (_host: string, certificate: PeerCertificate) =>
    isIP(name) && new X509Certificate(certificate.raw).checkIP(name)
      ? undefined
      : checkServerIdentity(name, certificate);
}

function clusterInfo(server: string, cluster: Cluster, ca: string | undefined): object {
  const { extensions, 'certificate-authority': _file, ...settings } = cluster;
  const config = extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null;
  return { ...settings, server, 'certificate-authority-data': ca && Buffer.from(ca).toString('base64'), config };
}

/** Certificates are read anew for each call, since their files may be replaced. */
async function secureCalls(server: string, context: KubeContext): Promise<Credentials['forCall']> {
  const { cluster, user } = context;
  const ca = authorityOf(cluster);
  const pair = clientCertificateOf(user);
  if (pair)
    orFail(
      () => createSecureContext({ ...pair, ca }),
      "cannot use the kubeconfig's client-certificate with its client-key",
    );
  const token = tokenSource(user);
  // For kubectl too, any other credential keeps the plugin from running.
  const exec = pair || token() || user.username ? undefined : user.exec;
  const plugin = exec && new (await import('./exec-plugin.ts')).ExecPlugin(exec, clusterInfo(server, cluster, ca));
  const authProvider = user['auth-provider']
    ? (await import('./auth-provider.ts')).authProviderOf(server, context)
    : undefined;
  const settings = {
    checkServerIdentity: identityCheck(cluster['tls-server-name'] ?? bareHost(new URL(server).hostname)),
    // Go trusts any certificate in the bundle, and a cluster's CA may be an intermediate.
    allowPartialTrustChain: true,
    ...(cluster['insecure-skip-tls-verify'] && { rejectUnauthorized: false }),
    ...(cluster['tls-server-name'] && { servername: cluster['tls-server-name'] }),
    ...(user.username && { auth: `${user.username}:${user.password ?? ''}` }),
  };
  return async (signal) => {
    const headers: OutgoingHttpHeaders = impersonation(user);
    const options = { ...settings, headers, ca: authorityOf(cluster), ...clientCertificateOf(user) };
    await authProvider?.(headers);
    const credential = await plugin?.credential(signal);
    if (credential?.cert) Object.assign(options, { cert: credential.cert, key: credential.key });
    const bearer = credential?.token ?? token();
    if (bearer) {
      validateHeaderValue('Authorization', bearer);
      headers.Authorization = `Bearer ${bearer}`;
    }
    return { options, refused: () => credential && plugin?.forget(credential) };
  };
}

function kubeconfigFiles(flag: string | undefined): string[] {
  if (flag && !existsSync(flag)) throw new UserError(`cannot read the kubeconfig ${flag}: no such file`);
  if (flag) return [flag];
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  return (listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')]).filter((file) => existsSync(file));
}

/** Finds credentials as kubectl does. What only a kubeconfig needs is imported then, so that a pod does without it. */
export async function loadCredentials(options: ClusterOptions): Promise<Credentials> {
  const files = kubeconfigFiles(options.kubeconfig);
  if (files.length === 0 && !process.env.KUBERNETES_SERVICE_HOST) {
    throw new UserError('found no cluster. Pass --kubeconfig, set KUBECONFIG, or create ~/.kube/config.');
  }
  const chosen = files.length > 0 ? (await import('./kubeconfig.ts')).readContext(files, options.context) : undefined;
  if (!chosen && options.context)
    throw new UserError(`found no kubeconfig to take the context "${options.context}" from. Pass --kubeconfig.`);
  const context = chosen ?? contextOfPod(options.accountFolder ?? ACCOUNT_FOLDER);
  const url = serverUrl(options.apiServer ?? context.cluster.server, context.name);
  const server = `${url.origin}${url.pathname}`.replace(/\/+$/, '');
  // A proxy that was injected into a pod may be down in a cold start, and its API server is always within reach.
  const proxy = chosen && forwardProxyFor(url, context.cluster['proxy-url']);
  if (url.protocol === 'https:') return { server, proxy, forCall: await secureCalls(server, context) };
  // No secret is sent in the clear. Such a server is usually `kubectl proxy`, which adds its own.
  return { server, proxy, forCall: async () => ({ options: { headers: impersonation(context.user) } }) };
}
