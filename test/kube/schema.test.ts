import { expect, test } from 'vitest';
import { setKeys } from '../../src/installation/records.ts';
import { readWebhookConfiguration } from '../../src/manifests/manifests.ts';
import { SCHEMAS } from '../../src/objects/schema.ts';
import { startApiServer } from '../support/api-server.ts';
import { configuration, pods, webhook } from '../support/webhooks.ts';

test('a parsed pod holds nothing large, and its empty keys read as absent', () => {
  const owner = { kind: 'ReplicaSet', name: 'web', uid: '1' };
  const metadata = {
    name: 'web-1',
    labels: { empty: null },
    creationTimestamp: null,
    annotations: { large: 'text' },
    managedFields: [{ fieldsV1: {} }],
    ownerReferences: [{ ...owner, controller: true }],
  };
  const spec = { nodeName: 'a', containers: [{ name: 'main' }], volumes: [{ name: 'data' }] };
  expect(SCHEMAS.pods.parse({ metadata, spec, status: null })).toEqual({
    metadata: { name: 'web-1', namespace: '', labels: { empty: '' }, ownerReferences: [owner] },
    spec: { nodeName: 'a' },
    status: { conditions: [], containerStatuses: [], initContainerStatuses: [] },
  });
});

test('a webhook configuration from a file keeps the fields that no schema knows', () => {
  const object = configuration('a', [webhook({ newer: { a: 1 }, rules: [{ ...pods, newer: true }] })]);
  object.metadata.annotations = { 'blackstart.io/source': 'b' };
  expect(readWebhookConfiguration({ object, at: 'test' })).toEqual({ kind: 'validating', object });
});

test("setting a ConfigMap's key keeps all its other fields", async () => {
  const { store, connect } = await startApiServer();
  const others = { binaryData: { b: 'Yg==' }, newer: true };
  store.put('configmaps', { metadata: { namespace: 'home', name: 'a' }, data: { old: '1' }, ...others });
  await setKeys(await connect(), 'home', 'a', { added: '2' });
  expect(store.get('configmaps', 'a', 'home')).toMatchObject({ data: { old: '1', added: '2' }, ...others });
});
