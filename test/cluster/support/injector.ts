import type { Cluster } from './cluster.ts';
import { deployment, images, namespace, serverResources } from './objects.ts';
import { ObjectsRelease } from './objects-release.ts';
import { createAuthority } from './pki.ts';

const metadata = { namespace: 'mesh', name: 'injector' };

/** Like Linkerd's in its HA form, it is asked about every pod outside kube-system, and fails closed. It changes shop's. */
export async function installInjector(cluster: Cluster, failurePolicy = 'Fail'): Promise<ObjectsRelease> {
  const ca = await createAuthority(cluster.folder, 'mesh');
  const { cert, key } = await ca.issue(metadata.name, { hosts: ['injector.mesh.svc'] });
  const container = {
    name: 'injector',
    image: images.engine,
    command: ['node', '/test/cluster/engine/injector.ts', 'shop', images.pause],
    resources: serverResources,
    readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
    volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
  };
  const spec = { containers: [container], volumes: [{ name: 'tls', secret: { secretName: metadata.name } }] };
  const ports = [{ port: 443, targetPort: 8443 }];
  const release = new ObjectsRelease(cluster, 'mesh');
  await release.add(
    namespace(metadata.namespace),
    { apiVersion: 'v1', kind: 'Secret', metadata, data: { 'tls.crt': btoa(cert), 'tls.key': btoa(key) } },
    { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: { app: metadata.name }, ports } },
    deployment(metadata.namespace, metadata.name, { spec }),
  );
  await cluster.waitForRollout('deployment', metadata.namespace, metadata.name);
  const spared = { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: ['kube-system', metadata.namespace] };
  await release.add({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'mesh-injector' },
    webhooks: [
      {
        name: 'inject.mesh.example.com',
        clientConfig: { caBundle: ca.caBundle, service: metadata },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
        namespaceSelector: { matchExpressions: [spared] },
        failurePolicy,
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
      },
    ],
  });
  return release;
}
