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

export const isEntry = ({ name }: Json): boolean => name.includes('by-blackstart.');

/** Entries that are in place count as a mirror, and the rest of their configuration is among the others. */
export async function readConfigurations({ api }: Cluster): Promise<{ mirrors: Json[]; others: Json[] }> {
  const lists = CONFIGURATIONS.map(async (kind) => (await api.list(kind)).map((each) => ({ ...each, kind })));
  const all = (await Promise.all(lists)).flat();
  const mirrors = all.filter(({ metadata }) => metadata.labels?.['blackstart.io/engine']);
  const inPlace = all
    .filter(({ webhooks }) => webhooks?.some(isEntry))
    .map((each) => ({ ...each, webhooks: each.webhooks.filter(isEntry) }));
  return { mirrors: [...mirrors, ...inPlace], others: all.filter((each) => !mirrors.includes(each)) };
}

export const isParked = ({ objectSelector }: Json): boolean =>
  objectSelector?.matchExpressions?.some(({ key }: Json) => /^blackstart\.io\/(replaced|parked)$/.test(key)) ?? false;

/** How many configurations are parked, with live entries that the controller has planned. */
export async function countProtected(cluster: Cluster): Promise<number> {
  const { mirrors, others } = await readConfigurations(cluster);
  return mirrors.filter(({ metadata, kind, webhooks = [] }) => {
    const isLive =
      webhooks.length > 0 &&
      !/standby|interim/.test(
        JSON.stringify(webhooks.map(({ name, clientConfig }: Json) => [name, clientConfig.service])),
      );
    const name = metadata.name.replace(/-blackstart$/, '');
    return (
      isLive &&
      others.some((each) => each.kind === kind && each.metadata.name === name && each.webhooks?.some(isParked))
    );
  }).length;
}

export async function waitForProtection(cluster: Cluster, count = 2): Promise<void> {
  await waitFor(`${count} protected configurations`, async () => (await countProtected(cluster)) === count);
}

/** Tells the controller what `release` and `adopt` tell it, once either has run, and leaves the rest to it. */
export async function setReleased({ api }: Cluster, engine: string, released: boolean): Promise<void> {
  const path = '/api/v1/namespaces/blackstart/configmaps/blackstart-released';
  expect((await api.patch(path, { data: { [engine]: released ? 'now' : null } })).status).toBe(200);
}

export async function controllerWarnings({ api }: Cluster): Promise<string> {
  const { data } = (await api.get('/api/v1/namespaces/blackstart/configmaps/blackstart-status')).body;
  return data ? JSON.parse(data['record.json']).warnings.join('\n') : '';
}

/** The reasons of the Events about a configuration, oldest first. */
export async function eventsAbout({ api }: Cluster, name: string): Promise<string[]> {
  const events = await api.list(`/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=${name}`);
  return events.sort((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion).map(({ reason }) => reason);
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

/** Installs the chart for one node, until the engine is protected or the controller says why it is not. */
export async function installFor(cluster: Cluster, engine: EngineDriver, config: Json = {}): Promise<void> {
  succeeded(await helmApply(cluster, valuesFor(engine, config)));
  await waitFor('the engine to be protected', async () => {
    if (config.adopt?.automatic === false) return (await readConfigurations(cluster)).mirrors.length === 2;
    return (await countProtected(cluster)) === 2 || (await controllerWarnings(cluster)).includes('is not protected');
  });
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
