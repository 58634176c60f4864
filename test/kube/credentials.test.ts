import { rmSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { issueLeaf } from '../../src/certificates/issue.ts';
import { UserError } from '../../src/errors.ts';
import { tempFolder } from '../support/folder.ts';
import { kubeconfigFor } from '../support/kubeconfig.ts';
import { ca, leaf } from '../support/pki.ts';
import { connect, startRecorder } from './support.ts';

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test('a tokenFile is found beside the kubeconfig, followed as it rotates, and outlived', async () => {
  const server = await startRecorder();
  const kubeconfig = kubeconfigFor(server.url, { token: 'inline', tokenFile: 'token' }, { files: { token: 'one\n' } });
  const file = join(dirname(kubeconfig), 'token');
  const api = await connect(kubeconfig);
  for (const change of [
    () => {},
    () => writeFileSync(file, 'two'),
    () => writeFileSync(file, ''),
    () => rmSync(file),
  ]) {
    change();
    await api.get('/version');
  }
  expect(server.tokens()).toEqual(['one', 'two', 'two', 'two']);
});

test('each file of KUBECONFIG has its own folder, and the first to have a name wins', async () => {
  const server = await startRecorder();
  const user = { 'client-certificate': 'tls.crt', 'client-key': 'tls.key' };
  const config = {
    users: [
      { name: 'test', user },
      { name: 'unused', user: { exec: 'broken' } },
    ],
  };
  const first = join(tempFolder({ config, 'tls.crt': leaf.cert, 'tls.key': leaf.key }), 'config');
  vi.stubEnv('KUBECONFIG', [first, kubeconfigFor(server.url)].join(delimiter));
  await (await connect()).get('/version');
  expect(server.seen[0].client).toContain('localhost');
  expect(server.tokens()).toEqual([undefined]);
});

test('every part of an impersonation is sent, in UTF-8', async () => {
  const server = await startRecorder();
  const user = { as: 'Łucja', 'as-uid': '7', 'as-groups': ['a', 'b'], 'as-user-extra': { 'acme.io/team': ['x', 'y'] } };
  const api = await connect(kubeconfigFor(server.url, user));
  await api.get('/thing');
  await api.patch('/thing', {});
  const headers = {
    'impersonate-user': [Buffer.from('Łucja').toString('latin1')],
    'impersonate-uid': ['7'],
    'impersonate-group': ['a', 'b'],
    'impersonate-extra-acme.io%2fteam': ['x', 'y'],
  };
  expect(server.seen).toMatchObject([{ headers }, { headers }]);
});

test.each(['http://', ''])('a server at "%s127.0.0.1" is plain HTTP and gets no secret', async (scheme) => {
  const server = await startRecorder({ tls: false });
  const api = await connect(kubeconfigFor(`${scheme}127.0.0.1:${server.port}/prefix/`, { token: 'secret', as: 'ann' }));
  await api.get('/version');
  expect(server.seen).toMatchObject([{ url: '/prefix/version', headers: { 'impersonate-user': ['ann'] } }]);
  expect(server.tokens()).toEqual([undefined]);
});

test('tls-server-name is the name that the certificate must have', async () => {
  const server = await startRecorder();
  const named = (name) => connect(kubeconfigFor(server.url, {}, { cluster: { 'tls-server-name': name } }));
  await (await named('localhost')).get('/version');
  await expect((await named('other.test')).get('/version')).rejects.toThrow('altnames');
});

test('the certificate-authority need not be a root', async () => {
  const server = await startRecorder();
  const cluster = { 'certificate-authority-data': btoa(leaf.cert) };
  expect(await (await connect(kubeconfigFor(server.url, {}, { cluster }))).get('/version')).toEqual({});
});

test('a server of another CA is trusted only with insecure-skip-tls-verify', async () => {
  const server = await startRecorder();
  const call = async (cluster) => (await connect(kubeconfigFor(server.url, {}, { cluster }))).get('/version');
  const noAuthority = { 'certificate-authority-data': null };
  await expect(call(noAuthority)).rejects.toThrow('certificate');
  await expect(call({ 'certificate-authority-data': btoa(issueLeaf(ca, ['other']).cert) })).rejects.toThrow(
    'certificate',
  );
  expect(await call({ ...noAuthority, 'insecure-skip-tls-verify': true })).toEqual({});
});

test('the files of a client certificate and of a CA are followed as they are replaced', async () => {
  const server = await startRecorder();
  const [one, two] = ['one.test', 'two.test'].map((name) => issueLeaf(ca, [name]));
  const cluster = { 'certificate-authority-data': null, 'certificate-authority': 'ca' };
  const user = { 'client-certificate': 'cert', 'client-key': 'key' };
  const kubeconfig = kubeconfigFor(server.url, user, { cluster, files: { ca: ca.cert, cert: one.cert, key: one.key } });
  const replace = (name, text) => writeFileSync(join(dirname(kubeconfig), name), text);
  const api = await connect(kubeconfig);
  await api.get('/version');
  replace('cert', two.cert);
  replace('key', two.key);
  await api.get('/version');
  expect(server.seen.map(({ client }) => client)).toEqual(['DNS:one.test', 'DNS:two.test']);
  replace('ca', one.cert);
  await expect(api.get('/version')).rejects.toThrow('certificate');
});

const idToken = `e30.${Buffer.from(JSON.stringify({ exp: 2 ** 33 })).toString('base64url')}.signature`;

test.each([
  ['a password', { username: 'ann', password: 'secret' }, `Basic ${btoa('ann:secret')}`],
  [
    "an auth-provider's token",
    { 'auth-provider': { name: 'oidc', config: { 'id-token': idToken } } },
    `Bearer ${idToken}`,
  ],
])('%s is sent', async (_, user, header) => {
  const server = await startRecorder();
  await (await connect(kubeconfigFor(server.url, user))).get('/version');
  expect(server.seen).toMatchObject([{ headers: { authorization: [header] } }]);
});

const hasIpv6 = Object.values(networkInterfaces()).some((list) => list.some(({ address }) => address === '::1'));

test.runIf(hasIpv6)('a pod reaches an API server at an IPv6 address', async () => {
  const server = await startRecorder({ tls: issueLeaf(ca, ['::1']), host: '::1' });
  const root = tempFolder({ token: 'pod', 'ca.crt': ca.cert });
  vi.stubEnv('KUBECONFIG', join(root, 'none'));
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '::1');
  vi.stubEnv('KUBERNETES_SERVICE_PORT', `${server.port}`);
  await (await connect(undefined, { accountFolder: root })).get('/version');
  expect(server.tokens()).toEqual(['pod']);
});

const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'login' };

test.each([
  ['gone: no such file', { tokenFile: 'gone' }],
  ['empty is empty', { tokenFile: 'empty' }],
  ['need "as"', { 'as-groups': ['a'] }],
  ['as-groups: Invalid input: expected array', { as: 'ann', 'as-groups': 'a' }],
  ['needs an interactiveMode', { exec }],
  ['exec.apiVersion', { exec: { ...exec, apiVersion: 'client.authentication.k8s.io/v1alpha1' } }],
  ['no client-key', { 'client-certificate-data': btoa(leaf.cert) }],
  ['with its client-key', { 'client-certificate-data': btoa(leaf.cert), 'client-key-data': btoa(ca.key) }],
  ['certificate-authority-data is not PEM', {}, { 'certificate-authority-data': 'DATA+OMITTED' }],
  ['both certificate-authority and', {}, { 'certificate-authority': 'empty' }],
  ['and insecure-skip-tls-verify', {}, { 'insecure-skip-tls-verify': true }],
  ['has no server', {}, { server: null }],
  ['is not a URL', {}, { server: 'ftp://127.0.0.1' }],
  ['proxy-url is not a URL', {}, { 'proxy-url': '127.0.0.1:3128' }],
])('a mistake is named in one line: %s', async (message, user, cluster) => {
  const kubeconfig = kubeconfigFor('https://127.0.0.1:1', user, { cluster, files: { empty: '' } });
  const error = await connect(kubeconfig).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message.split('\n')).toEqual([expect.stringContaining(message)]);
});
