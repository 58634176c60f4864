import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { ca } from '../support/pki.ts';
import { systemPod } from '../support/reviews.ts';
import { configuration, everything, parked, pods, webhook } from '../support/webhooks.ts';

const values = {
  config: {
    engines: [
      { name: 'kyverno', type: 'kyverno' },
      { name: 'gk', type: 'gatekeeper' },
    ],
    rules: [
      { name: 'metrics', namespaces: 'monitoring' },
      { name: 'one-engine', namespaces: 'lab', engines: 'gk' },
    ],
  },
};
const cases = `config: ../values.json
cases:
  - name: monitoring starts
    request: { resource: pods, namespace: monitoring }
    rule: metrics
    engine: kyverno
    expect:
      healthy: passed
      cold: failed_open
      down: failed_closed
`;
const run = (text, flags = [], files = {}) =>
  runHere(['test', 'ci/cases.yaml', ...flags], tempFolder({ 'values.json': values, 'ci/cases.yaml': text, ...files }));
const oneCase = (keys, top) => ({ config: '../values.json', ...top, cases: [{ name: 'a', ...keys }] });
const differences = async (text, flags = [], files = {}) =>
  JSON.parse((await run(text, ['-o', 'json', ...flags], files)).stdout).cases.flatMap((each) => each.differences);

test('cases that hold exit 0', async () => {
  expect(await run(cases)).toEqual({
    code: 0,
    stdout: 'ok    monitoring starts\n\n1 case: 1 passed, 0 failed.\n',
    stderr: '',
  });
});

test('a difference exits 1, with the case, the line, the state, both verdicts and the rule', async () => {
  expect(await run(cases.replace('rule: metrics', '# none').replace('cold: failed_open', 'cold: passed'))).toEqual({
    code: 1,
    stdout: `FAIL  monitoring starts (ci/cases.yaml:3)
      CREATE pods monitoring/* by any user, engine kyverno:
        ci/cases.yaml:9  cold  expected passed  got failed_open under rule metrics
        Through the proxy: rule metrics covers it.

1 case: 0 passed, 1 failed.
`,
    stderr: '',
  });
});

test('the right verdict under another rule is a difference', async () => {
  expect(await differences(cases.replace('rule: metrics', 'rule: other'))).toMatchObject([
    {
      at: 'ci/cases.yaml:9',
      state: 'cold',
      expected: { verdict: 'failed_open', rule: 'other' },
      got: { verdict: 'failed_open', rule: 'metrics' },
    },
  ]);
});

test('a case that names no engine must hold for each', async () => {
  const lab = { request: { resource: 'pods', namespace: 'lab' }, expect: { cold: 'failed_open' } };
  expect(await differences(oneCase(lab))).toMatchObject([{ engine: 'kyverno' }]);
  expect(await differences(oneCase({ ...lab, engine: 'gk' }))).toEqual([]);
});

test('every object of a file beside the cases must hold, and fields override it', async () => {
  const files = {
    'ci/objects.yaml': `${JSON.stringify(systemPod())}\n---\n{ apiVersion: v1, kind: Pod, metadata: { name: web } }`,
  };
  const open = (request) => oneCase({ request, engine: 'gk', expect: { cold: 'failed_open' } });
  expect(await differences(open({ file: 'objects.yaml' }), [], files)).toMatchObject([
    { request: { name: 'web', namespace: 'default' } },
  ]);
  expect(await differences(open({ file: 'objects.yaml', namespace: 'lab' }), [], files)).toEqual([]);
});

test('--config comes before the key, for several files, one of them a plain list', async () => {
  const list = [{ name: 'b\u001b[2J', request: { resource: 'pods' }, expect: { down: 'failed_closed' } }];
  const { code, stdout } = await run(cases, ['more.json', '-c', 'bare.json'], {
    'more.json': list,
    'bare.json': { engines: values.config.engines },
  });
  expect(code).toBe(1);
  expect(stdout).toMatch(/^FAIL {2}monitoring[^$]*ok {4}b\ufffd\[2J\n\n2 cases: 1 passed, 1 failed/);
});

describe('under covered, where the webhooks decide the route', () => {
  const clientConfig = { ...webhook().clientConfig, caBundle: btoa(ca.cert) };
  const source = (rules) => configuration('policies', [webhook({ rules, clientConfig, ...parked })]);
  const files = {
    'values.json': { config: { mirrors: { route: 'covered' }, rules: { name: 'maps', resources: 'configmaps' } } },
    'ci/wide.json': source([everything]),
    'ci/narrow.json': source([{ ...pods, resources: ['configmaps'] }]),
  };
  const request = { resource: 'configmaps', namespace: 'shop' };
  const codeOf = async (expect, keys, top, flags) =>
    (await run(oneCase({ request, expect, ...keys }, top), flags, files)).code;

  test.each(['failed_open', 'failed_closed'])('%s does not pass by luck', async (cold) => {
    const { code, stdout } = await run(oneCase({ request, expect: { cold } }), [], files);
    expect(code).toBe(1);
    expect(stdout).toMatch(/maps through the proxy, but failed_closed straight to the engine\n.*Pass --sources/);
  });

  test('what holds on both routes passes', async () => {
    expect(await codeOf({ healthy: 'passed', down: 'failed_closed' })).toBe(0);
  });

  test('sources settle it: those of the case, then of the flag, then of the file', async () => {
    const [open, wide] = [{ cold: 'failed_open' }, { sources: 'wide.json' }];
    expect(await codeOf(open, {}, wide)).toBe(1);
    expect(await codeOf({ cold: 'failed_closed' }, {}, wide)).toBe(0);
    expect(await codeOf(open, {}, wide, ['--sources', 'ci/narrow.json'])).toBe(0);
    expect(await codeOf(open, { sources: 'narrow.json' }, {}, ['--sources', 'ci/wide.json'])).toBe(0);
  });
});

test.each([
  [cases, '# nothing', /1: this file is empty/],
  [/cases:[^$]*/, 'cases: []', /2: cases: there are no cases/],
  [/expect:[^$]*/, 'expect: {}', /7: this case expects nothing/],
  [/expect:[^$]*/, '', /3: this case expects nothing/],
  ['expect:', 'expects:', /7: .*unknown key "expects". Did you mean "expect"\?/],
  ['cold:', 'clod:', /9: .*unknown key "clod". Did you mean "cold"\?/],
  ['failed_open', 'failed-open', /9: .*unknown verdict "failed-open". Did you mean "failed_open"\?/],
  ['failed_open', '', /9: .*unknown verdict null/],
  ['failed_open', 'failed_closed', /5: no state expects failed_open/],
  ['namespace:', 'namespaces:', /4: .*Did you mean "namespace"\?/],
  ['namespace: monitoring', 'namespace: "team-*"', /4: .*one namespace/],
  ['resource: pods', 'resource: deployments', /4: .*Did you mean "deployments.apps"\?/],
  ['resource: pods', 'user: alice', /4: .*needs a resource/],
  ['resource: pods', 'file: gone.yaml', /4: cannot read the manifest ci\/gone.yaml/],
  ['engine: kyverno', 'engine: kyvreno', /6: .*Did you mean "kyverno"\?/],
  ['values.json', 'gone.json', /1: cannot read the config file gone.json/],
  ['config: ../values.json', '', /2: no config is named/],
  [/$/, cases.slice(cases.indexOf('  - name')), /11: duplicate name "monitoring starts", also at ci\/cases.yaml:3/],
])('mistake %# exits 2 and names its line', async (from, to, message) => {
  expect(await run(cases.replace(from, to))).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(new RegExp(`^blackstart: ci/cases.yaml:${message.source}.*\n$`)),
  });
});
