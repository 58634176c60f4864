// A stand-in for Kyverno, with its names and the habits that matter to a proxy in front of it.
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { Api } from '../support/api.ts';
import { names } from './configurations.ts';
import { Controller } from './controller.ts';
import { serveEngine } from './server.ts';

const { values: options } = parseArgs({
  options: {
    host: { type: 'string', default: '0.0.0.0' },
    port: { type: 'string', default: '9443' },
    account: { type: 'string', default: '/var/run/secrets/kubernetes.io/serviceaccount' },
    'allow-all-seconds': { type: 'string', default: '0' },
  },
});

const readAccount = (file: string) => readFileSync(`${options.account}/${file}`, 'utf8');
const api = new Api(
  `https://${process.env.KUBERNETES_SERVICE_HOST}:${process.env.KUBERNETES_SERVICE_PORT}`,
  // A connection begun before kube-proxy wrote its rules never completes, so it must be given up.
  { ca: readAccount('ca.crt'), timeout: 3000 },
  { authorization: `Bearer ${readAccount('token')}` },
);

const secrets = `/api/v1/namespaces/${names.namespace}/secrets/${names.service}.${names.namespace}.svc.kyverno-tls`;
const controller = new Controller(api, async () => (await api.read(`${secrets}-ca`)).data['tls.crt']);
await controller.load();

const { data: pair } = await api.read(`${secrets}-pair`);
const enforcesFrom = performance.now() + Number(options['allow-all-seconds']) * 1000;
const server = await serveEngine({
  cert: atob(pair['tls.crt']),
  key: atob(pair['tls.key']),
  host: options.host,
  port: Number(options.port),
  policies: () => (performance.now() < enforcesFrom ? {} : controller.policies),
  onReview(path, { uid, operation, kind, namespace, name, dryRun, userInfo }, { allowed }) {
    const user = userInfo?.username;
    console.log(JSON.stringify({ path, uid, operation, kind: kind?.kind, namespace, name, dryRun, user, allowed }));
  },
});
controller.start();
console.log(`Listening on port ${server.port}`);

process.once('SIGTERM', async () => {
  await controller.stop();
  await server.close();
  process.exit(0);
});
