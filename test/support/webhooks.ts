import { stamped } from '../../src/controller/write.ts';
import { PARKED_KEY, withParking } from '../../src/engines/parking.ts';
import { asStored, withEntries } from '../../src/plan/in-place.ts';
import { planMirrors } from '../../src/plan/mirrors.ts';
import { MANAGED_LABELS, TARGET_ANNOTATION } from '../../src/plan/names.ts';
import { allPairs } from '../../src/plan/source.ts';
import { serviceTarget } from '../../src/plan/target.ts';
import { configWith } from './config.ts';

export const parked = { objectSelector: withParking({}, true) };
/** As an engine's values hold it. */
export const parkedByLabel = { objectSelector: { matchExpressions: [{ key: PARKED_KEY, operator: 'Exists' }] } };
export const everything = { apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'], operations: ['*'] };
export const pods = { apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] };

/** A fail-closed webhook on pods that calls Kyverno's Service. */
export function webhook(overrides = {}) {
  return {
    name: 'validate.kyverno.svc',
    clientConfig: { service: { namespace: 'kyverno', name: 'kyverno-svc', path: '/validate' } },
    rules: [pods],
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    ...overrides,
  };
}

export function configuration(name, webhooks, kind = 'Validating') {
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${kind}WebhookConfiguration`,
    metadata: { name },
    webhooks,
  };
}

/** The configuration `source` and its mirror. With `standby`, unparked webhooks get the entries that a controller writes. */
export function mirrored(webhooks, { kind = 'validating', standby = false, byHand = !standby, ...keys } = {}) {
  const config = configWith(keys);
  const pair = { engine: config.engines[0], kind, name: 'source', source: configuration('source', webhooks) };
  const { mirrorOf, problem, warnings } = planMirrors([pair], config, () => standby);
  const target = serviceTarget(config, 'CA');
  const mirror = mirrorOf(pair, target);
  if (!byHand) {
    Object.assign(mirror.metadata.labels, MANAGED_LABELS);
    mirror.metadata.annotations[TARGET_ANNOTATION] = JSON.stringify(target);
  }
  return { ...pair, config, mirror, entries: mirror.webhooks, problem, warnings };
}

/** A configuration as it is stored once the controller has put each engine's entries inside it. */
export function registeredInPlace(config, source, { kind = 'validating', key, ...state } = {}) {
  const pairs = allPairs(config, (wanted, name) =>
    wanted === kind && name === source.metadata.name ? source : undefined,
  )
    .filter((pair) => pair.source)
    .map((pair) => ({ ...pair, inPlace: source }));
  const { mirrorOf } = planMirrors(pairs, config, undefined, state);
  const target = { ...serviceTarget(config, 'CA'), key };
  const add = (stored, pair) =>
    withEntries(kind, stored, pair.engine.name, stamped(pair, mirrorOf(pair, target), target));
  return asStored(pairs.reduce(add, source));
}
