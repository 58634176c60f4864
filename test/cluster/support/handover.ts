import { expect } from 'vitest';
import type { Json } from './api.ts';
import { blackstart, blackstartJson, chosenRoute, helmApply, succeeded } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { type EngineDriver, FORBIDDEN, FORBIDDEN_BY_GENERATED_POLICY } from './driver.ts';
import { timesMutated, waitForDenial } from './enforcement.ts';
import { pod } from './objects.ts';
import { type Result, waitFor } from './processes.ts';

export const CONFIGURATIONS = ['mutating', 'validating'].map(
  (kind) => `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations`,
);

export async function readConfigurations({ api }: Cluster): Promise<{ mirrors: Json[]; others: Json[] }> {
  const all = (await Promise.all(CONFIGURATIONS.map((path) => api.list(path)))).flat();
  const mirrors = all.filter(({ metadata }) => metadata.labels?.['blackstart.io/engine']);
  return { mirrors, others: all.filter((each) => !mirrors.includes(each)) };
}

export function valuesFor({ name }: EngineDriver, config: Json = {}): Json {
  return {
    config: {
      engines: [{ name, type: name }],
      presets: ['core', 'calico'],
      mirrors: { route: chosenRoute },
      ...config,
    },
    proxy: { replicas: 1 },
    controller: { replicas: 1 },
  };
}

/** Installs the chart for one node, until both mirrors exist. */
export async function installFor(cluster: Cluster, engine: EngineDriver, config: Json = {}): Promise<void> {
  succeeded(await helmApply(cluster, valuesFor(engine, config)));
  await waitFor('the mirrors', async () => (await readConfigurations(cluster)).mirrors.length === 2);
}

export function helmUninstall(cluster: Cluster): Promise<Result> {
  return cluster.helm('uninstall', 'blackstart', '--namespace=blackstart');
}

export async function deleteNamespace(cluster: Cluster): Promise<void> {
  succeeded(await cluster.kubectl('delete', 'namespace', 'blackstart', '--ignore-not-found', '--timeout=120s'));
}

/** Gives the engine's chart the values of a report's changes. */
export async function commit(engine: EngineDriver, changes: Json[], ...helmFlags: string[]): Promise<void> {
  succeeded(await engine.upgrade(Object.assign({}, ...changes.map(({ values }) => values)), ...helmFlags));
}

/** Runs `adopt` or `release` as a script would, and applies what it prints until it is done. */
export async function follow(cluster: Cluster, engine: EngineDriver, command: 'adopt' | 'release'): Promise<void> {
  for (let round = 0; round < 3; round++) {
    const { done, changes, problems } = await blackstartJson(cluster, command, engine.name);
    if (done) return;
    const due = changes.filter(({ applied }: Json) => !applied);
    if (due.length === 0) throw new Error(problems.join('\n'));
    await commit(engine, due);
  }
  throw new Error(`${command} still prints values`);
}

/** Runs the first command of this program that a message quotes, and commits the values that it then prints. */
export async function followAdvice(cluster: Cluster, engine: EngineDriver, message: string): Promise<void> {
  const advised = /`blackstart (release [^`]*)`/.exec(message)?.[1];
  if (!advised) throw new Error(`This advises no release: ${message}`);
  const args = advised.split(' ');
  const { code, changes, problems } = await blackstartJson(cluster, ...args);
  expect(code, problems.join('\n')).toBe(0);
  const owned = changes.filter(({ owner }: Json) => owner);
  if (owned.length === 0) return;
  await commit(engine, owned, ...(args.includes('--force') ? ['--force-conflicts'] : []));
  succeeded(await blackstart(cluster, ...args));
}

/** Doctor's errors about webhooks that are dead or parked. */
export async function doctorsErrors(cluster: Cluster): Promise<Json[]> {
  return (await blackstartJson(cluster, 'doctor')).findings.filter(
    ({ check, severity }: Json) => severity === 'error' && ['parking', 'webhook-service'].includes(check),
  );
}

export async function expectEnforcedAndWritable(cluster: Cluster, engine: EngineDriver): Promise<void> {
  await waitForDenial(cluster, FORBIDDEN, engine.denial);
  if (engine.name === 'gatekeeper')
    await waitForDenial(cluster, FORBIDDEN_BY_GENERATED_POLICY, /ValidatingAdmissionPolicy/);
  await expect
    .poll(async () => {
      const { status, body } = await cluster.api.create(pod('shop', 'trial'), { dryRun: true });
      return status === 201 ? timesMutated(body) : body.message;
    })
    .toBe(1);
}
