import { describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { ca } from '../support/pki.ts';
import { configuration, parked, webhook } from '../support/webhooks.ts';

const service = { namespace: 'policy', name: 'judge' };
const judge = { name: 'judge', service, configurations: { validating: 'main' } };
const byUrl = { name: 'judge', url: 'https://judge.example.com' };
const hook = (keys) => webhook({ name: 'own.example.com', clientConfig: { service }, ...keys });
const at = (url) => hook({ name: 'far.example.com', clientConfig: { url } });
const neighbour = hook({ name: 'near.example.com', clientConfig: { service: { ...service, name: 'clerk' } } });
const main = (keys) => configuration('main', [hook(keys)]);
const extra = (...webhooks) => configuration('extra', webhooks);
const withMetadata = (keys) => ({ ...main(), metadata: { name: 'main', ...keys } });
const clerk = { name: 'clerk', service: neighbour.clientConfig.service, configurations: { validating: 'extra' } };
const FAR = 'https://elsewhere.example.com/check';

function run(line, sources, config) {
  const folder = tempFolder({ 'config.json': config, 'ca.crt': ca.cert, 'in.json': sources });
  return runHere([...line.trim().split(' '), '-c', 'config.json'], folder);
}

async function mirror(sources, { engines = judge, flags = '' } = {}) {
  const { code, stdout, stderr } = await run(`mirror -f in.json --ca-file ca.crt ${flags}`, sources, { engines });
  const mirrored = parseAllDocuments(stdout).map((each) => each.toJS().metadata.annotations['blackstart.io/source']);
  return { code, mirrored, said: stderr.split('\n').filter(Boolean) };
}

const outcome = (code, mirrored, ...said) => ({
  code,
  mirrored,
  said: said.map((each) => expect.stringMatching(each)),
});

describe('mirror takes', () => {
  const sibling = extra(at(FAR));
  test.each([
    ['a listed source that is not parked yet', [main()]],
    ['the same source twice, once', [main(), main({ ...parked, timeoutSeconds: 10 })]],
    ["a URL that names the engine's Service", [configuration('main', [at('https://judge.policy.svc/v')])]],
    ['a source at the url of its engine', [configuration('main', [at(`${byUrl.url}:443/v`)])], { engines: byUrl }],
    [
      "a source that calls the usual Service of a url engine's type",
      [configuration('main', [webhook()])],
      { engines: { ...byUrl, type: 'kyverno' } },
    ],
    [
      'v1beta1 that leaves nothing to defaults',
      [
        {
          ...main({ failurePolicy: 'Fail', matchPolicy: 'Exact', timeoutSeconds: 5 }),
          apiVersion: 'admissionregistration.k8s.io/v1beta1',
        },
      ],
    ],
    ['a review version that it knows among others', [main({ admissionReviewVersions: ['v2', 'v1beta1'] })]],
    [
      'a source whose stranger is excepted',
      [configuration('main', [hook(), at(FAR)])],
      { engines: { ...judge, exceptWebhooks: 'far.example.com' } },
    ],
    [
      'any path with --url',
      [configuration('main', [at('https://judge.policy.svc/Check_It')])],
      { flags: '--url https://proxy.example.com' },
    ],
  ])('%s, in silence', async (_name, sources, options) => {
    expect(await mirror(sources, options)).toEqual(outcome(0, ['main']));
  });

  test('a source that calls the same server as a listed one', async () => {
    const engines = { ...byUrl, configurations: judge.configurations };
    expect((await mirror([configuration('main', [at(FAR)]), sibling], { engines })).mirrored).toEqual([
      'main',
      'extra',
    ]);
  });

  test("each engine's own", async () => {
    expect(await mirror([main(), extra(neighbour)], { engines: [judge, clerk] })).toEqual(
      outcome(0, ['main', 'extra']),
    );
  });
});

test.each([
  ['another Service', extra(neighbour), {}, 'but the Service policy/clerk'],
  ['another URL', extra(at(FAR)), {}, 'but https://elsewhere.example.com'],
  ['another URL, though --engine is given', extra(at(FAR)), { flags: '--engine judge' }, 'in no engine'],
  [
    'another Service than a url engine',
    extra(neighbour),
    { engines: { ...byUrl, url: 'https://judge.policy.svc' } },
    'does not call the url',
  ],
  [
    'another engine than --engine',
    extra(neighbour),
    { engines: [judge, clerk], flags: '--engine judge' },
    'belongs to engine "clerk"',
  ],
])('mirror leaves out and notes a configuration of %s', async (_name, other, options, note) => {
  expect(await mirror([other, main()], options)).toEqual(
    outcome(0, ['main'], `left out: .*"extra" \\(in.json:1\\).*${note}`),
  );
});

test.each([
  ['only a foreign URL', [extra(at(FAR))], 'found no source to use.*elsewhere'],
  ['a listed source that calls another Service', [configuration('main', [neighbour])], 'does not call the Service'],
  [
    "a foreign URL beside the engine's webhook",
    [configuration('main', [hook(), at(FAR)])],
    'far.example.com.*exceptWebhooks',
  ],
  ['two servers for one url engine', [main(), extra(at(FAR))], 'cannot tell which server', { engines: byUrl }],
  [
    "what may be one of several engines'",
    [extra(at(FAR))],
    'Pass --engine',
    { engines: [byUrl, { ...clerk, configurations: {} }] },
  ],
  ['a webhook with no rules', [main({ rules: undefined })], 'has no rules.*kubectl get'],
  ['a configuration with no webhooks', [configuration('main')], 'has no webhooks'],
  [
    'only excepted webhooks',
    [main()],
    'is in exceptWebhooks',
    { engines: { ...judge, exceptWebhooks: 'own.example.com' } },
  ],
  [
    "v1beta1's defaults",
    [{ ...main({ matchPolicy: 'Exact' }), apiVersion: 'admissionregistration.k8s.io/v1beta1' }],
    'defaults for failurePolicy, timeoutSeconds',
  ],
  ['side effects', [main({ sideEffects: 'Some' })], 'sideEffects'],
  ['an unknown review version', [main({ admissionReviewVersions: ['v2'] })], 'admissionReviewVersions'],
  ['a path that no Service can have', [configuration('main', [at('https://judge.policy.svc/Check_It')])], 'Pass --url'],
  ['a name with no room for the suffix', [configuration('n'.repeat(243), [hook()])], 'Shorten it to 242'],
  ['two webhooks of one name', [configuration('main', [hook(), hook()])], 'is there twice'],
  ['two versions of one source', [main(), main({ timeoutSeconds: 3 })], 'given twice'],
  ['a fault, with its name made printable', [main({ name: 'a\u001b[2J', rules: [] })], '"a\ufffd\\[2J"'],
])('mirror refuses %s', async (_name, sources, message, options) => {
  expect(await mirror(sources, options)).toEqual(outcome(1, [], `^blackstart: (?!warning).*${message}`));
});

const conditions = Array.from({ length: 64 }, (_, n) => ({ name: `c${n}`, expression: 'true' }));
test.each([
  [
    'one webhook with no rules',
    [configuration('main', [hook(), hook({ name: 'b.example.com', rules: [] })])],
    '"b.example.com".*no rules',
  ],
  [
    'an empty source beside another',
    [main(), extra()],
    '"extra" has no webhooks',
    { engines: { ...judge, configurations: { validating: ['main', 'extra'] } } },
  ],
  [
    "a listed URL that is not the engine's",
    [configuration('main', [at(FAR)])],
    'go to engine "judge" at the Service policy/judge',
  ],
  [
    'a URL that --engine vouches for',
    [configuration('main', [at(FAR)])],
    'If that is another server',
    { engines: byUrl, flags: '--engine judge' },
  ],
  ["a Service that is taken for the only engine's url", [main()], 'If that is another server', { engines: byUrl }],
  [
    "a path in the engine's url",
    [configuration('main', [at(`${byUrl.url}/base/v`)])],
    'put /base before',
    { engines: { ...byUrl, url: `${byUrl.url}/base/` } },
  ],
  ['another port', [main({ clientConfig: { service: { ...service, port: 8443 } } })], 'calls port 8443.*port 443'],
  ['a source that is not listed', [extra(hook())], 'does not list.*"extra". .*configurations.validating'],
  [
    'a name that is listed under the other kind',
    [configuration('main', [hook(parked)], 'Mutating')],
    'only a validating one.*configurations.mutating',
  ],
  [
    'a live mutating source that the proxy cannot see',
    [configuration('main', [at(byUrl.url)], 'Mutating')],
    'mutated twice',
    { engines: byUrl },
  ],
  [
    'a source that Kyverno rewrites',
    [withMetadata({ labels: { 'webhook.kyverno.io/managed-by': 'kyverno' } })],
    'rewritten by Kyverno',
  ],
  [
    "an operator's source",
    [withMetadata({ ownerReferences: [{ kind: 'Court', name: 'high' }] })],
    'owned by Court high',
  ],
  ['a webhook with no room for a lifeline', [main({ matchConditions: conditions })], 'gets no lifeline'],
])('mirror warns of %s', async (_name, sources, warning, options) => {
  const names = sources.map(({ metadata }) => metadata.name);
  expect(await mirror(sources, options)).toEqual(outcome(0, names, `^blackstart: warning: .*${warning}`));
});

test('a mutating source that is listed needs no parking yet, since the proxy stands by', async () => {
  const engines = { ...judge, configurations: { mutating: 'main' } };
  expect(await mirror([configuration('main', [hook()], 'Mutating')], { engines })).toEqual(outcome(0, ['main']));
});

test.each([
  ['in another configuration', [main(), extra(at(FAR))], '', 'own', 'left out'],
  ['in the same configuration', [configuration('main', [hook(), at(FAR)])], '', 'own', 'left out'],
  ['unless --engine has no other', [extra(at(FAR))], '--engine judge', 'far', "taken for the engine's"],
])("--sources does not take another server's webhook %s", async (_name, sources, flags, taken, note) => {
  const line = `explain --resource pods -n shop --sources in.json -o json ${flags}`;
  const { stdout, stderr } = await run(line, sources, { engines: judge, mirrors: { route: 'covered' } });
  expect(JSON.parse(stdout).results.flatMap(({ webhooks }) => webhooks)).toEqual([`${taken}.example.com`]);
  expect(stderr).toContain(note);
});

test('mirror refuses a webhook that calls the proxy already', async () => {
  const proxy = 'https://127.0.0.1:9743';
  const sources = [configuration('main', [at(`${proxy}/judge/fail/validate`)])];
  expect(await mirror(sources, { engines: byUrl, flags: `--url ${proxy}` })).toEqual(
    outcome(1, [], /calls the proxy already/),
  );
});
