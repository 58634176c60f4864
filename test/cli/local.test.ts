import { X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { runCli, spawnCli } from '../support/cli.ts';
import { clientOf } from '../support/client.ts';
import { startEngine } from '../support/engine.ts';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { ca, untrustedLeaf } from '../support/pki.ts';
import { proxyFiles } from '../support/proxy.ts';
import { systemPod } from '../support/reviews.ts';
import { configuration, webhook } from '../support/webhooks.ts';

const files = (config) => proxyFiles([{ url: 'https://127.0.0.1:1' }], config);
const inFolder = (contents, args, input) =>
  input || args[0] === 'serve'
    ? runCli(args, { cwd: tempFolder(contents), input })
    : runHere(args, tempFolder(contents));
const refusal = (pattern, code = 1) => ({
  code,
  stdout: '',
  stderr: expect.stringMatching(new RegExp(`^blackstart: .*${pattern}.*\n$`)),
});

test('check accepts a good config', async () => {
  expect(await inFolder(files(), ['check', '--config', 'config.json'])).toEqual({
    code: 0,
    stdout: 'The config is valid: 1 engine, 0 rules, presets: core.\n',
    stderr: '',
  });
});

describe.each(['check', 'serve'])('%s gives one line, and no stack trace, for', (command) => {
  test.each([
    ['a missing config', () => ({}), 'config.json: no such file'],
    ['an unknown key', () => files({ preset: 'core' }), 'config.json:1: unknown key "preset". Did you mean "presets"'],
    ['a missing certificate', () => files({ tls: { certFile: 'no.crt', keyFile: 'tls.key' } }), 'no.crt: no such file'],
    ["another certificate's key", () => ({ ...files(), 'tls.key': untrustedLeaf().key }), 'tls.key does not match'],
    ['a CA file that is not one', () => ({ ...files(), 'ca.crt': 'rubbish' }), 'ca.crt holds no PEM certificate'],
  ])('%s', async (_name, contents, message) => {
    expect(await inFolder(contents(), [command, '-c', 'config.json'])).toEqual(refusal(message));
  });
});

test.each(['listen', 'admin'])('serve names the %s port when it is in use', async (key) => {
  const { port } = await startEngine();
  const { code, stderr } = await inFolder(files({ [key]: { host: '127.0.0.1', port } }), [
    'serve',
    '-c',
    'config.json',
  ]);
  expect({ code, stderr, stdout: '' }).toEqual(
    refusal(`port ${port} is already in use. Free it, or change ${key}.port`),
  );
});

test.each([
  ['status', 2],
  ['report', 2],
  ['wake', 2],
  ['uninstall', 1],
])('%s says so when the kubeconfig is missing', async (command, code) => {
  expect(await inFolder({}, [command, '--kubeconfig', 'nowhere'])).toEqual(refusal('nowhere: no such file', code));
});

describe('explain', () => {
  const verdicts = async (args, input) => {
    const { stdout } = await inFolder(files(), ['explain', '-c', 'config.json', '-o', 'json', ...args], input);
    return JSON.parse(stdout).results[0].states.map(({ state, verdict, rule }) => [state, rule ?? verdict]);
  };

  test.each([
    ['a review', ['-'], JSON.stringify(systemPod())],
    ['a manifest', ['-'], 'apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: dns, namespace: kube-system }'],
    ['flags', ['--resource', 'pods', '-n', 'kube-system']],
  ])('gives the rule in each state for %s', async (_name, args, input) => {
    expect(await verdicts(args, input)).toEqual([
      ['healthy', 'passed'],
      ['slow', 'passed'],
      ['cold', 'core/namespaces'],
      ['down', 'core/namespaces'],
      ['proxy-unreachable', 'core/namespaces'],
    ]);
  });

  test("says in words that a tenant's pod is refused", async () => {
    const { stdout } = await inFolder(files(), ['explain', '-c', 'config.json', '--resource', 'pods', '-n', 'shop']);
    expect(stdout).toMatch(/^CREATE pods shop\/\*.*\n.*the engine decides[^$]*cold +failed_closed +refused/);
  });
});

test('certs writes a pair that verifies, keeps keys private, and never replaces the CA', async () => {
  const cwd = tempFolder();
  const read = (name) => new X509Certificate(readFileSync(join(cwd, 'certs', name)));
  expect((await runCli(['certs'], { cwd })).code).toBe(0);
  const authority = read('ca.crt');
  expect(read('tls.crt').checkHost('blackstart.blackstart.svc')).toBeDefined();
  for (const key of ['ca.key', 'tls.key']) expect(statSync(join(cwd, 'certs', key)).mode & 0o777).toBe(0o600);

  expect(await runCli(['certs'], { cwd })).toEqual(refusal('tls.crt exists. Pass --force'));
  await runCli(['certs', '--force', '--host', '192.0.2.1'], { cwd });
  expect(read('tls.crt').checkIP('192.0.2.1')).toBeDefined();
  expect(read('tls.crt').verify(authority.publicKey)).toBe(true);
});

describe('mirror', () => {
  const mirror = (source) =>
    inFolder(
      {
        'config.json': { engines: { name: 'kyverno', type: 'kyverno' } },
        'ca.pem': ca.cert + ca.key,
        'source.json': source,
      },
      ['mirror', '-c', 'config.json', '-f', 'source.json', '--ca-file', 'ca.pem'],
    );

  test('prints a mirror with no cluster, and leaves out a key that is in the CA file', async () => {
    const [printed] = parseAllDocuments((await mirror(configuration('policies', [webhook()]))).stdout);
    const { metadata, webhooks } = printed.toJS();
    expect(metadata.name).toBe('policies-blackstart');
    expect(webhooks[0].clientConfig).toEqual({
      service: { namespace: 'blackstart', name: 'blackstart', port: 9743, path: '/kyverno/fail/validate' },
      caBundle: btoa(ca.cert),
    });
  });

  test('refuses a webhook that calls another Service, whose requests would go to the wrong server', async () => {
    const stranger = webhook({ clientConfig: { service: { namespace: 'other', name: 'other' } } });
    expect(await mirror(configuration('policies', [stranger]))).toEqual(refusal('does not call the Service'));
  });
});

test('the demo shows a cold start, stays up, and prints a request that works', async () => {
  const demo = spawnCli(['demo']);
  onTestFinished(() => demo.stop('SIGKILL'));
  await expect.poll(() => demo.stdout).toContain('/status');
  expect(demo.stdout.match(/(ADMITTED|REFUSED) +pod in [\w-]+/g).map((line) => line.replace(/ +pod in/, ''))).toEqual([
    'ADMITTED kube-system',
    'REFUSED shop',
    'REFUSED kube-system',
    'REFUSED shop',
    'ADMITTED shop',
  ]);
  expect(demo.stdout).toMatch(/blackstart_fail_open_total\{.*reason="cold".*\} 1\n/);

  const [, caFile, podFile, url] = /--cacert (\S+) .* -d @(\S+) (\S+)/.exec(demo.stdout);
  const { port, pathname } = new URL(url);
  const client = clientOf({ port }, { ca: readFileSync(caFile) });
  expect(JSON.parse((await client.post(pathname, readFileSync(podFile))).text).response).toHaveProperty('allowed');
  await client.close();
  expect(await demo.stop('SIGINT')).toBe(0);
});
