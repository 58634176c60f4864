import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { namespace } from '../cluster/support/objects.ts';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { ca } from '../support/pki.ts';
import { configuration, everything, parked, pods, webhook } from '../support/webhooks.ts';

const clientConfig = { ...webhook().clientConfig, caBundle: btoa(ca.cert) };
const hook = (name, rules) => webhook({ name, rules, clientConfig, ...parked });
const files = {
  'config.json': {
    engines: { name: 'kyverno', type: 'kyverno', configurations: { validating: 'policies' } },
    mirrors: { route: 'covered' },
    rules: [
      { name: 'teams', namespaces: 'team-*' },
      { name: 'maps', resources: 'configmaps' },
    ],
  },
  'ca.crt': ca.cert,
  'source.json': configuration('policies', [
    hook('wide.example.com', [everything]),
    hook('narrow.example.com', [{ ...pods, resources: ['configmaps'] }]),
  ]),
  'namespace.json': namespace('team-a'),
};
const run = (line) => runHere([...line.split(' '), '-c', 'config.json'], tempFolder(files));

test("explain says that a tenant's pod needs no proxy", async () => {
  const { stdout } = await run('explain --resource pods -n shop');
  expect(stdout).toMatch(/proxy-unreachable +passed/);
  expect(stdout).toContain('Straight to the engine: no rule covers shop.');
});

test('explain asks for the sources where they decide, and then says for each webhook whether the rule applies', async () => {
  const request = 'explain --resource configmaps -n shop';
  expect((await run(request)).stdout).toMatch(/rule maps has no namespaces.*Pass --sources/);
  const { results } = JSON.parse((await run(`${request} --sources source.json -o json`)).stdout);
  expect(results.map(({ webhooks, route, states }) => [webhooks, route, states[2].rule])).toEqual([
    [['wide.example.com'], 'direct', undefined],
    [['narrow.example.com'], 'proxy', 'maps'],
  ]);
});

test('mirror expands a glob against the Namespaces that it is given, and asks for them', async () => {
  const command = 'mirror --ca-file ca.crt -f source.json';
  expect((await run(command)).stderr).toContain('kubectl get namespaces');
  const { stdout, stderr } = await run(`${command} -f namespace.json`);
  expect(stderr).toBe('');
  const [direct] = parse(stdout).webhooks;
  expect(direct).toMatchObject({ name: 'to-engine.wide.example.com', clientConfig });
  expect(direct.namespaceSelector.matchExpressions).toMatchObject([
    { operator: 'NotIn', values: expect.arrayContaining(['team-a']) },
  ]);
});
