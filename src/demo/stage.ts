import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import pino from 'pino';
import { Registry } from 'prom-client';
import { issueCa, issueLeaf } from '../certificates/issue.ts';
import { parseConfig } from '../config/config.ts';
import { AdmissionProxy } from '../proxy/proxy.ts';
import type { ProxyStatus } from '../proxy/status.ts';
import type { EngineStateName } from '../wire/reply.ts';
import { reviewOfManifest } from '../wire/synthetic.ts';

interface PodReview {
  apiVersion: string;
  request: { uid: string; object?: { spec?: { containers?: { image?: string }[] } } };
}

/** A policy engine with one policy: no image may use the tag `latest`. */
async function exampleEngine(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
  try {
    const { apiVersion, request } = (await json(incoming)) as PodReview;
    const allowed = !request.object?.spec?.containers?.some(({ image }) => image?.endsWith(':latest'));
    const status = allowed ? undefined : { code: 403, message: 'example policy: images must not use the tag "latest"' };
    const response = { uid: request.uid, allowed, status };
    outgoing.end(JSON.stringify({ apiVersion, kind: 'AdmissionReview', response }));
  } catch {
    outgoing.writeHead(400).end();
  }
}

type DemoReply = { response: { allowed: boolean; warnings?: string[]; status?: { message: string } } };
export type Stage = Awaited<ReturnType<typeof setStage>>;

function podReview(namespace: string, image: string): string {
  const [metadata, containers] = [{ name: 'web', namespace }, [{ name: 'web', image }]];
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata, spec: { containers } };
  return reviewOfManifest(pod, { uid: randomUUID(), user: 'system:serviceaccount:kube-system:replicaset-controller' });
}

/** The real proxy on loopback, in front of an example engine that has not started yet. */
export async function setStage() {
  const ca = issueCa();
  const pair = issueLeaf(ca, ['127.0.0.1']);
  const engine = createServer(pair, exampleEngine);
  const startEngine = (port: number) => once(engine.listen(port, '127.0.0.1'), 'listening');
  // The engine listens for a moment only to be given a free port.
  await startEngine(0);
  const enginePort = (engine.address() as AddressInfo).port;
  await once(engine.close(), 'close');

  const loopback = { host: '127.0.0.1', port: 0 };
  const engines = [{ name: 'example', url: `https://127.0.0.1:${enginePort}` }];
  const text = JSON.stringify({ listen: loopback, admin: loopback, engines, shutdownDelay: '0s' });
  const settings = { config: parseConfig(text, 'demo'), serving: pair, engines: { example: { ca: ca.cert } } };
  const proxy = new AdmissionProxy(settings, { log: pino({ enabled: false }), registry: new Registry() });
  const { port, adminPort } = await proxy.start();

  const folder = mkdtempSync(join(tmpdir(), 'blackstart-demo-'));
  writeFileSync(join(folder, 'ca.crt'), ca.cert);
  writeFileSync(join(folder, 'pod.json'), podReview('shop', 'web:latest'));
  const route = `https://127.0.0.1:${port}/example/fail/validate`;
  const admin = `http://127.0.0.1:${adminPort}`;
  const reached = async (state: EngineStateName): Promise<boolean> => {
    const status = (await (await fetch(`${admin}/status`)).json()) as ProxyStatus;
    return status.ready && status.engines[0]?.state === state;
  };
  return {
    route,
    admin,
    folder,
    startEngine: () => startEngine(enginePort),
    async until(state: EngineStateName) {
      while (!(await reached(state))) await sleep(50);
    },
    async submit(namespace: string, image: string) {
      const sent = request(route, { method: 'POST', ca: ca.cert }).end(podReview(namespace, image));
      const [reply] = await once(sent, 'response');
      return ((await json(reply)) as DemoReply).response;
    },
    metrics: async () => (await fetch(`${admin}/metrics`)).text(),
    async stop() {
      await proxy.stop();
      engine.close().closeAllConnections();
      rmSync(folder, { recursive: true });
    },
  };
}
