import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pino from 'pino';
import { Registry } from 'prom-client';
import { Agent, request } from 'undici';
import { issueCa, issueLeaf } from '../certificates/issue.ts';
import { parseConfig } from '../config/load.ts';
import { AdmissionProxy } from '../proxy/proxy.ts';
import type { ProxyStatus } from '../proxy/status.ts';
import type { EngineStateName } from '../wire/reach.ts';
import { reviewOfManifest } from '../wire/synthetic.ts';
import { ExampleEngine } from './example-engine.ts';

export interface Verdict {
  allowed: boolean;
  warnings?: string[];
  status?: { message: string };
}

export interface Stage {
  route: string;
  admin: string;
  /** Holds ca.crt and pod.json. */
  folder: string;
  startEngine(): Promise<unknown>;
  until(state: EngineStateName): Promise<void>;
  submit(namespace: string, image: string): Promise<Verdict>;
  metrics(): Promise<string>;
  stop(): Promise<void>;
}

function podReview(namespace: string, image: string): string {
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'web', namespace },
    spec: { containers: [{ name: 'web', image }] },
  };
  return reviewOfManifest(pod, { uid: randomUUID(), user: 'system:serviceaccount:kube-system:replicaset-controller' });
}

/** The real proxy on loopback, in front of an example engine that has not started yet. */
export async function setStage(): Promise<Stage> {
  const ca = issueCa();
  const pair = issueLeaf(ca, ['127.0.0.1']);
  const engine = new ExampleEngine(pair);
  // The engine listens for a moment only to be given a free port.
  const enginePort = await engine.start(0);
  await engine.stop();

  const loopback = { host: '127.0.0.1', port: 0 };
  const engines = [{ name: 'example', url: `https://127.0.0.1:${enginePort}` }];
  const config = parseConfig(
    JSON.stringify({ listen: loopback, admin: loopback, engines, shutdownDelay: '0s' }),
    'demo',
  );
  const settings = { config, serving: pair, engines: { example: { ca: ca.cert } } };
  const proxy = new AdmissionProxy(settings, { log: pino({ enabled: false }), registry: new Registry() });
  const { port, adminPort } = await proxy.start();

  const folder = mkdtempSync(join(tmpdir(), 'blackstart-demo-'));
  writeFileSync(join(folder, 'ca.crt'), ca.cert);
  writeFileSync(join(folder, 'pod.json'), podReview('shop', 'web:latest'));
  const route = `https://127.0.0.1:${port}/example/fail/validate`;
  const admin = `http://127.0.0.1:${adminPort}`;
  const dispatcher = new Agent({ connect: { ca: ca.cert } });
  const reached = async (state: EngineStateName): Promise<boolean> => {
    const status = (await (await request(`${admin}/status`, { dispatcher })).body.json()) as ProxyStatus;
    return status.ready && status.engines[0]?.state === state;
  };
  return {
    route,
    admin,
    folder,
    startEngine: () => engine.start(enginePort),
    async until(state) {
      while (!(await reached(state))) await sleep(50);
    },
    async submit(namespace, image) {
      const { body } = await request(route, { method: 'POST', body: podReview(namespace, image), dispatcher });
      return ((await body.json()) as { response: Verdict }).response;
    },
    metrics: async () => (await request(`${admin}/metrics`, { dispatcher })).body.text(),
    async stop() {
      await Promise.all([dispatcher.close(), proxy.stop()]);
      await engine.stop();
      rmSync(folder, { recursive: true });
    },
  };
}
