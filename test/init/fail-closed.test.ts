import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { diagnose } from '../../src/advice/doctor/diagnose.ts';
import { planFor } from '../../src/advice/init/plan.ts';
import { parseConfig } from '../../src/config/config.ts';
import { withBlackstart, withoutBlackstart } from '../../src/model/on-paper.ts';
import {
  engine,
  engineWebhooks,
  findings,
  named,
  network,
  on,
  onHost,
  server,
  snapshotOf,
  webhook,
} from '../doctor/support.ts';
import { putAll, startApiServer } from '../support/api-server.ts';
import { tempFolder } from '../support/folder.ts';
import { runHere } from '../support/in-process.ts';
import { init } from './support.ts';

const injector = (fields) => ({
  ...webhook('mesh', { failurePolicy: 'Ignore', ...fields }),
  kind: 'MutatingWebhookConfiguration',
});
const meshed = (fields) => [network(), injector(fields), server('mesh')];
/** The CNI is in a namespace that no preset names. */
const withOddCni = () => JSON.parse(JSON.stringify(meshed()).replaceAll('calico-system', 'net'));
const failingOpenIn = (snapshot) => diagnose(snapshot).findings.filter(({ check }) => check === 'fails-open');

describe('doctor', () => {
  test('warns of an injector and of Gatekeeper as they ship', () => {
    const gatekeeper = webhook('gatekeeper-system', { failurePolicy: 'Ignore', rules: on(['*']) });
    gatekeeper.metadata.name = 'gatekeeper-validating-webhook-configuration';
    gatekeeper.webhooks.push({
      ...webhook('gatekeeper-system', { rules: on(['namespaces']) }).webhooks[0],
      name: 'a.b.sh',
    });
    const warning = (summary) => ({
      severity: 'warning',
      summary: expect.stringMatching(summary),
      evidence: [expect.stringContaining('has failurePolicy: Ignore on new pods')],
      fix: expect.stringContaining('`blackstart init --fail-closed`'),
    });
    expect(findings('fails-open', [...meshed(), gatekeeper, server('gatekeeper-system')])).toMatchObject([
      warning(/mesh fails open.*such as a sidecar$/),
      warning(/gatekeeper-validating-webhook-configuration fails open.*unchecked$/),
    ]);
  });

  test('is quiet about Kyverno with policies of both kinds', () => {
    const both = engineWebhooks().map((each) => {
      const closed = each.webhooks.find(({ failurePolicy }) => failurePolicy === 'Fail');
      return { ...each, webhooks: [{ ...closed, name: 'ignore.kyverno.svc', failurePolicy: 'Ignore' }, closed] };
    });
    const onlyOpen = both.map((each) => ({ ...each, webhooks: each.webhooks.slice(0, 1) }));
    expect(failingOpenIn(snapshotOf([network(), engine(), both]))).toEqual([]);
    expect(failingOpenIn(snapshotOf([network(), engine(), onlyOpen]))).toHaveLength(2);
  });

  test.each([
    ['is called by a URL', { clientConfig: { url: 'https://127.0.0.1/inject' } }],
    ['sees no new pod', { rules: on(['ingresses']) }],
    ['fails closed', { failurePolicy: 'Fail', namespaceSelector: named('In', 'shop') }],
  ])('is quiet about a webhook that %s', (_name, fields) => {
    expect(findings('fails-open', meshed(fields))).toEqual([]);
  });

  test.each([false, true])('is quiet once the key that it advises is set (in place: %s)', (inPlace) => {
    const mesh = { name: 'mesh', service: { namespace: 'mesh', name: 'mesh' }, configurations: { mutating: 'mesh' } };
    const installed = (keys) => {
      const config = parseConfig(JSON.stringify({ engines: [{ ...mesh, ...keys }] }), 'config.yaml');
      const template = server('blackstart', onHost)[1].spec.template;
      return withBlackstart(withoutBlackstart(snapshotOf(meshed(), { inPlace })), config, template);
    };
    const [{ fix, evidence }, ...others] = failingOpenIn(installed({}));
    expect([evidence, others]).toEqual([['"mesh.example.com" has failurePolicy: Ignore on new pods'], []]);
    const [, keys] = /^Set `(.*)` on engine "mesh"/.exec(fix);
    expect(failingOpenIn(installed(parse(keys)))).toEqual([]);
  });
});

describe.each([false, true])('init --fail-closed (in place: %s)', (inPlace) => {
  const closed = (objects) => init(objects, { inPlace }, { failClosed: true });

  test('writes values with which a restart is safe and nothing fails open', () => {
    const { values, restart, risks, shortfalls, warnings, after } = closed(meshed());
    expect(values.config.engines).toMatchObject([{ name: 'mesh', failurePolicy: 'Fail' }]);
    expect({ restart, risks, shortfalls }).toEqual({ restart: 'safe', risks: [], shortfalls: [] });
    expect(warnings.join()).not.toContain('You need these values only if');
    expect(failingOpenIn(after)).toEqual([]);
  });

  test('adds a rule for a CNI that the injector would now block', () => {
    const { values, restart } = closed(withOddCni());
    expect(values.config.rules).toMatchObject([{ namespaces: ['net'], lifeline: true }]);
    expect(restart).toBe('safe');
  });

  test('is not undone by a later init without the flag', () => {
    const { engines } = planFor(closed(meshed()).after, 'blackstart');
    expect(engines).toMatchObject([{ entry: { name: 'mesh', failurePolicy: 'Fail' } }]);
  });

  test('sets the key on no engine that fails closed already', () => {
    const { values } = closed([...meshed(), engine(), engineWebhooks()]);
    const policies = values.config.engines.map(({ name, failurePolicy }) => [name, failurePolicy]);
    expect(Object.fromEntries(policies)).toEqual({ kyverno: undefined, mesh: 'Fail' });
  });
});

test('init without the flag closes nothing, and offers it', async () => {
  const folder = tempFolder({ 'all.yaml': stringify(meshed().flat(2)) });
  expect(await runHere(['init', '-f', 'all.yaml'], folder)).toMatchObject({
    code: 0,
    stdout: '',
    stderr: expect.stringContaining('Pass --fail-closed'),
  });
  const { code, stdout, stderr } = await runHere(['init', '-f', 'all.yaml', '--fail-closed'], folder);
  expect([code, parse(stdout).config.engines[0].failurePolicy]).toEqual([0, 'Fail']);
  expect(stderr).not.toContain('Pass --fail-closed');
});

describe('check --cluster', () => {
  const { values } = init(withOddCni(), {}, { failClosed: true });
  async function check(config) {
    const fake = await startApiServer();
    putAll(fake, withOddCni());
    const file = `${tempFolder({ 'values.yaml': stringify({ ...values, config }) })}/values.yaml`;
    const manifests = ['-f', 'deploy/manifests/blackstart.yaml'];
    return runHere(['check', '--cluster', '--kubeconfig', fake.kubeconfig(), '-c', file, ...manifests]);
  }

  test('refuses a failurePolicy: Fail that would deadlock a restart', async () => {
    expect(await check({ ...values.config, rules: [] })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/with failurePolicy: Fail on mesh, a restart would deadlock: .* in net.*the CNI/),
    });
  });

  test('passes it with the rules that init writes, and passes the same cluster without the key', async () => {
    expect(await check(values.config)).toMatchObject({ code: 0 });
    const engines = values.config.engines.map(({ failurePolicy: _, ...rest }) => rest);
    expect(await check({ ...values.config, engines, rules: [] })).toMatchObject({ code: 0 });
  });
});
