import { join } from 'node:path';
import { newOutage } from '../../src/history/store/outage.ts';
import { Configurations } from '../../src/objects/webhooks.ts';
import { tempFolder } from '../support/folder.ts';
import { everything, mirrored, parked, webhook } from '../support/webhooks.ts';

const START = Date.parse('2026-03-01T09:00:00Z');
export const ms = (seconds) => START + seconds * 1000;
export const at = (seconds) => new Date(ms(seconds)).toISOString();

/** The config and the mirror of a parked wildcard webhook. */
export function installation(overrides = {}, keys = {}) {
  const { config, mirror } = mirrored([webhook({ rules: [everything], ...parked, ...overrides })], keys);
  const mirrors = [{ kind: 'validating', object: mirror, engine: 'kyverno' }];
  return { config, mirrors, configurations: new Configurations(mirrors) };
}

export const byApiServer = (entry = 'lifeline.validate.kyverno.svc', index = 0) => ({
  [`failed-open.validating.webhook.admission.k8s.io/round_0_index_${index}`]: entry,
});

export const byProxy = (entry = 'validate.kyverno.svc', engine = 'kyverno') => ({
  [`${entry}/failed-open`]: 'true',
  [`${entry}/engine`]: engine,
  [`${entry}/rule`]: 'core/namespaces',
  [`${entry}/reason`]: 'down',
});

/** The audit event of a ConfigMap that the API server admitted alone. `object` changes its `objectRef`. */
export function event(name, { second = 10, object, ...overrides } = {}) {
  return {
    kind: 'Event',
    apiVersion: 'audit.k8s.io/v1',
    level: 'Metadata',
    auditID: `id-${name}`,
    stage: 'ResponseComplete',
    requestURI: '/api/v1/namespaces/kube-system/configmaps',
    verb: 'create',
    user: { username: 'alice', groups: ['system:authenticated'] },
    objectRef: { resource: 'configmaps', namespace: 'kube-system', name, apiVersion: 'v1', ...object },
    responseStatus: { metadata: {}, code: 201 },
    requestReceivedTimestamp: at(second).replace('Z', '000Z'),
    stageTimestamp: at(second).replace('Z', '999Z'),
    annotations: byApiServer(),
    ...overrides,
  };
}

export const jsonLines = (...values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');
export const saved = (content, name = 'audit.log') => join(tempFolder({ [name]: content }), name);

/** A ConfigMap that the proxy admitted. */
export function admission(name, { second = 10, ...overrides } = {}) {
  return {
    at: at(second),
    count: 1,
    engine: 'kyverno',
    rule: 'core/namespaces',
    reason: 'down',
    user: 'alice',
    operation: 'CREATE',
    resource: 'configmaps',
    namespace: 'kube-system',
    name,
    ...overrides,
  };
}

export const gap = (from, to, kind = 'proxy-unreachable') => ({ kind, from: at(from), to: at(to) });
export const outage = (keys) => ({
  ...newOutage(at(0), 'test'),
  endedAt: at(100),
  undercounted: null,
  ignoring: [],
  ...keys,
});
export const historyOf = (...outages) => ({ outages, forgotten: 0, unreadable: [] });

export const kind = (name, namespaced = true, verbs = ['list', 'create']) => ({ name, namespaced, verbs });

/** Gives the fake API server these namespaces, and a core group with ConfigMaps. */
export function populate(server, namespaces = ['kube-system', 'shop', 'blackstart']) {
  for (const name of namespaces) server.store.put('namespaces', { metadata: { name } });
  server.intercept = (call, proceed) => (call.resource ? proceed() : { body: { resources: [kind('configmaps')] } });
  return (name, second, metadata = {}, resource = 'configmaps') =>
    server.store.put(resource, {
      metadata: { name, namespace: 'kube-system', creationTimestamp: at(second), ...metadata },
    });
}
