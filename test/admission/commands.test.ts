// The commands that ask whether a write is admitted, on inputs about which they must not differ.
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { guard, network, onHost } from '../doctor/support.ts';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';

const config = (keys) => ({ engines: { name: 'kyverno', type: 'kyverno' }, ...keys });
const asYaml = (objects) => objects.flat(2).map((each) => `---\n${stringify(each)}`);

async function json(args, files) {
  const { code, stdout, stderr } = await runHere([...args, '-o', 'json'], tempFolder(files));
  expect(stderr).toBe('');
  return { code, ...JSON.parse(stdout) };
}

test.each(['validatingwebhookconfigurations', 'mutatingwebhookconfigurations', 'validatingadmissionpolicies'])(
  'explain and test say that no webhook refuses the deletion of %s',
  async (plural) => {
    const request = { resource: `${plural}.admissionregistration.k8s.io`, operation: 'DELETE' };
    const cases = [
      { name: 'the way out', request, expect: { down: 'failed_open', 'proxy-unreachable': 'failed_open' } },
    ];
    const files = { 'config.json': config(), 'cases.json': cases };
    const flags = ['-c', 'config.json', '--resource', request.resource, '--operation', 'DELETE'];
    const [{ route, states }] = (await json(['explain', ...flags], files)).results;
    expect(route).toBe('none');
    expect(new Set(states.map(({ verdict, rule }) => `${verdict} ${rule}`))).toEqual(
      new Set(['failed_open admission-configuration']),
    );
    expect(await json(['test', 'cases.json', '-c', 'config.json'], files)).toMatchObject({ code: 0, passed: 1 });
  },
);

test('explain finds the entry of a request among those of hundreds of lifelines', async () => {
  const rules = Array.from({ length: 400 }, (_, n) => ({
    name: `r${n}`,
    namespaces: `n${n}`,
    users: `u${n}`,
    lifeline: true,
  }));
  const verdictFor = async (user) => {
    const flags = ['-c', 'config.json', '--resource', 'pods', '-n', 'n399', '--user', user];
    return (await json(['explain', ...flags], { 'config.json': config({ rules }) })).results[0].states.at(-1);
  };
  expect(await verdictFor('u399')).toMatchObject({ verdict: 'failed_open', rule: 'r399' });
  expect(await verdictFor('u398')).toMatchObject({ verdict: 'failed_closed' });
});

const blocks = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'ipamblocks.crd.projectcalico.org' },
  spec: {
    group: 'crd.projectcalico.org',
    names: { plural: 'ipamblocks' },
    versions: [{ name: 'v1', storage: true }, { name: 'v2' }],
  },
};

test.each([
  ['v2', 'Equivalent', [blocks], 'deadlock', 'failed'],
  ['v2', undefined, [blocks], 'deadlock', 'failed'],
  ['v2', 'Exact', [blocks], 'safe', 'passed'],
  ['v3', 'Equivalent', [blocks], 'safe', 'passed'],
  ['v2', 'Equivalent', [], 'undetermined', 'undetermined'],
])(
  "a webhook on %s of the CNI's v1 kind, under matchPolicy %s (case %#)",
  async (version, matchPolicy, definitions, restart, result) => {
    const rules = [
      { apiGroups: [blocks.spec.group], apiVersions: [version], resources: ['ipamblocks'], operations: ['*'] },
    ];
    const files = { 'all.yaml': asYaml([network(), guard({ rules, matchPolicy }), definitions]).join('') };
    expect(await json(['doctor', '-f', 'all.yaml'], files)).toMatchObject({ restart });
    expect(await json(['drill', '-f', 'all.yaml'], files)).toMatchObject({ restart, result });
  },
);

test.each(['all/cluster.yaml', 'all'])('in %s, `yes` and `no` mean what they do to kubectl', async (path) => {
  const text = asYaml([network(), guard({}, 'guard', { ...onHost, hostNetwork: 'WORD' })]).join('');
  const reportFor = (word) => json(['doctor', '-f', path], { 'all/cluster.yaml': text.replace('WORD', word) });
  expect(await reportFor('yes')).toEqual(await reportFor('true'));
  expect(await reportFor('no')).toEqual(await reportFor('false'));
  expect(await reportFor('yes')).not.toEqual(await reportFor('no'));
});

test('in a bare config and in cases, `no` and `on` are names', async () => {
  const files = {
    'config.yaml': 'engines: { name: on, type: kyverno }\nrules: { name: y, namespaces: no }\n',
    'cases.yaml':
      '- { name: off, request: { resource: pods, namespace: no }, rule: y, expect: { cold: failed_open } }\n',
  };
  const { stdout } = await runHere(['test', 'cases.yaml', '-c', 'config.yaml'], tempFolder(files));
  expect(stdout).toMatch(/^ok +off\n/);
});
