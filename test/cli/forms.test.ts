import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { loadConfig } from '../../src/chart/load.ts';
import { planMirrors } from '../../src/plan/mirrors.ts';
import { serviceTarget } from '../../src/plan/target.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { CLI, runCli } from '../support/cli.ts';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { ca } from '../support/pki.ts';
import { configuration, parked, webhook } from '../support/webhooks.ts';

const values = `config:
  engines: [{ name: kyverno, type: kyverno, caFile: /mounted/ca.crt }]
  rules:
    - { name: narrow, namespaces: monitorign, resources: pods }
    - { name: wide, resources: secrets }
`;
const source = configuration('kyverno-resource-validating-webhook-cfg', [webhook(parked)]);
const release = `kind: HelmRelease
metadata: { name: blackstart, namespace: safety }
spec:
  valuesFrom: [{ kind: Secret, name: more }]
`;
const folder = () =>
  tempFolder({ 'values.yaml': values, 'release.yaml': release, 'source.json': source, 'ca.crt': ca.cert });
const run = (line) => runHere(line.split(' '), folder());

/** An installation of these values in the namespace `safety`. */
async function installed() {
  const server = await startApiServer();
  const config = await loadConfig(join(folder(), 'values.yaml'), 'safety');
  const pair = { engine: config.engines[0], kind: 'validating', name: source.metadata.name, source };
  const mirror = planMirrors([pair], config).mirrorOf(pair, serviceTarget(config, ca.cert));
  for (const each of [source, mirror]) server.store.put('validatingwebhookconfigurations', each);
  const data = { 'config.yaml': `namespace: safety\n${values.replace(/^config:\n|^ {2}/gm, '')}` };
  server.store.put('configmaps', { metadata: { name: 'blackstart', namespace: 'safety' }, data });
  server.store.put('namespaces', { metadata: { name: 'monitoring' } });
  return { server, run: (line) => run(`${line} --kubeconfig ${server.kubeconfig()}`) };
}

const forbid = (server, resource) => {
  server.intercept = (call, proceed) => (call.resource === resource ? refusal(403, 'forbidden') : proceed());
};

describe('check', () => {
  test("opens none of the pod's files, and warns at the line of the rule", async () => {
    expect(await run('check -c values.yaml')).toEqual({
      code: 0,
      stdout:
        'The config is valid: 1 engine, 2 rules, presets: core.\n' +
        "Note: read from the chart's values, assuming the namespace blackstart. The files that it names are in the pod, and were not opened.\n",
      stderr: expect.stringMatching(/^blackstart: warning: values.yaml:5: rule "wide" opens secrets in every .*\n$/),
    });
  });

  test("--cluster takes values to be for the mirrors' namespace", async () => {
    const { run } = await installed();
    expect(await run('check -c values.yaml --cluster')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('the namespace safety'),
    });
  });

  test('waits for a slow pipe that does not block', async () => {
    // Node makes the pipe non-blocking as soon as anything touches process.stdin.
    const touch = 'data:text/javascript,process.stdin';
    const running = promisify(execFile)(process.execPath, ['--import', touch, CLI, 'check', '-c', '-']);
    const { stdin } = running.child;
    const text = `# ${'long '.repeat(100_000)}\n${values}`;
    // More than a pipe holds, so the first write ends only once the reader is at work.
    stdin.write(text.slice(0, -20), () => setTimeout(() => stdin.end(text.slice(-20)), 100));
    expect((await running).stderr).toContain('warning: stdin:6: rule "wide"');
  });
});

test('standard input is not read twice', async () => {
  expect(await runCli(['explain', '-c', '-', '-'], { input: values })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('standard input can be read only once'),
  });
});

test("mirror calls the release's namespace, and says what it did not read", async () => {
  const { stdout, stderr } = await run('mirror -c release.yaml -f source.json --ca-file ca.crt');
  expect(stdout).toMatch(/service:\n +namespace: safety/);
  expect(stderr).toMatch(/^blackstart: warning: release.yaml:4: Secret more of valuesFrom was not read/);
});

describe('explain with no --config', () => {
  const request = 'explain --resource secrets -n shop';

  test('uses the config in the namespace that the mirrors call', async () => {
    const { run } = await installed();
    expect((await run(request)).stdout).toMatch(/cold +failed_open +admitted unchecked under rule wide/);
  });

  test('looks in blackstart if it may not list the mirrors, and asks for --config', async () => {
    const { server, run } = await installed();
    forbid(server, 'validatingwebhookconfigurations');
    expect(await run(request)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('found no ConfigMap blackstart/blackstart. Pass --config.'),
    });
  });

  test('names the flag when there is no cluster', async () => {
    expect((await run(`${request} --kubeconfig nowhere`)).stderr).toMatch(/with no --config.*nowhere: no such file/);
  });
});

describe('status', () => {
  const status = 'status -n safety -o json';
  const typo = expect.stringContaining('"monitorign", which does not exist. Did you mean "monitoring"?');

  test.each([status, `${status} -c values.yaml`])('%s warns of a namespace that does not exist', async (line) => {
    const { run } = await installed();
    const { warnings, configDigest } = JSON.parse((await run(line)).stdout);
    expect(warnings).toContainEqual(typo);
    expect(configDigest).toBeDefined();
  });

  test('does without that if it may not list namespaces', async () => {
    const { server, run } = await installed();
    forbid(server, 'namespaces');
    expect(JSON.parse((await run(status)).stdout).warnings).not.toContainEqual(typo);
  });
});

test.each(['serve', 'controller'])('%s imports no reader of the other forms', (command) => {
  const files = new Set([join(dirname(CLI), 'cli', `${command}.js`)]);
  for (const file of files)
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/(?:from |import\()'(\.[^']+)'/g))
      files.add(join(dirname(file), path));
  expect(files).toContain(join(dirname(CLI), 'config/config.js'));
  expect(files).not.toContain(join(dirname(CLI), 'chart/load.js'));
});
