import { expect, test } from 'vitest';
import { toBase64 } from '../../src/objects/kinds.ts';
import { pod } from '../cluster/support/objects.ts';
import { allows, answer, denies } from '../support/engine.ts';
import { parked } from '../support/webhooks.ts';
import { afterAnOutage, nameIn, policy, verdictsIn } from './outage.ts';

const pathOf = ({ req }) => req.url.split('?')[0];
const hook = (name, fields) => ({ name: `${name}.example.com`, path: `/${name}`, ...fields });
const when = (expression) => ({ matchConditions: [{ name: 'own', expression }] });
const patches = (...operations) => answer({ patchType: 'JSONPatch', patch: toBase64(JSON.stringify(operations)) });
const pods = [pod('kube-system', 'web', { labels: { app: 'web' } })];

async function swept(...args) {
  const { record, ...rest } = await afterAnOutage(...args);
  await expect.poll(() => record().uncheckedSince ?? Date.now() - Date.parse(record().enforcingAt) < 50_000).toBe(true);
  return { ...record(), ...rest };
}

test('a pod meets the webhooks that select it, mutating ones first, and always as a dry run', async () => {
  const labelled = (matchLabels) => ({ objectSelector: { ...parked.objectSelector, matchLabels } });
  const cluster = {
    namespaceLabels: { tier: 'system' },
    mutating: [hook('label'), hook('after-label', labelled({ added: 'yes' }))],
    validating: [
      hook('tier', { namespaceSelector: { matchLabels: { tier: 'system' } } }),
      hook('other-tier', { namespaceSelector: { matchLabels: { tier: 'shop' } } }),
      hook('other-app', labelled({ app: 'db' })),
      hook('condition', when('object.metadata.labels.added == "yes"')),
      hook('other-condition', when('request.name != "web"')),
      hook('old', { admissionReviewVersions: ['v1beta1'] }),
    ],
  };
  const label = patches({ op: 'add', path: '/metadata/labels/added', value: 'yes' });
  const behave = (call) => (pathOf(call) === '/label' ? label : allows)(call);
  const { findings, engines, cluster: api } = await swept(behave, { pods, cluster });
  const { calls } = engines[0];
  expect(findings).toMatchObject([{ verdict: 'unmutated', detail: 'admission would add metadata.labels.added' }]);
  expect(calls.map(pathOf)).toEqual(['/label', '/after-label', '/tier', '/condition', '/old']);
  expect(calls.map(({ review }) => review.request)).toMatchObject(calls.map(() => ({ dryRun: true, name: 'web' })));
  expect(calls.at(-1).review.apiVersion).toBe('admission.k8s.io/v1beta1');
  expect(api.calls.filter(({ method, resource }) => method === 'POST' && resource === 'pods')).toEqual([]);
});

test.each([
  [
    'a denial behind a condition that cannot be evaluated',
    { validating: [hook('a', when('!authorizer.group("").resource("pods").check("create").allowed()'))] },
    denies,
    /asks the authorizer\. If it does: policy says no/,
  ],
  [
    'a denial behind a condition that would backtrack for ever',
    { validating: [hook('a', when(`"${'a'.repeat(60)}!".matches("^(a+)+$")`))] },
    denies,
    /timed out.*If it does: policy says no/,
  ],
  [
    'a patch that does not apply',
    { mutating: [hook('a')] },
    patches({ op: 'replace', path: '/spec/missing/field', value: 1 }),
    /does not apply/,
  ],
])('%s is undetermined', async (_name, cluster, behave, detail) => {
  const { findings } = await swept(behave, { pods, cluster });
  expect(findings).toMatchObject([{ verdict: 'undetermined', detail: expect.stringMatching(detail) }]);
});

test('an endpoint that does not deny the canary is not believed', async () => {
  const engineKeys = { canary: { object: pod('default', 'bad') } };
  const { engines, ...record } = await swept([allows, allows, policy, allows], { engineKeys });
  expect(verdictsIn(record)).toEqual({ bad: 'denied' });
  expect(engines.map(({ calls }) => calls.map(nameIn))).toEqual([[], [], ['poison', 'bad', 'good'], []]);
});
