import { execFile } from 'node:child_process';
import { lookup } from 'node:dns/promises';
import { promisify } from 'node:util';
import { codeOf } from '../../errors.ts';
import { ApiError, hasStatus, type KubeApi } from '../../kube/api.ts';
import { dnsControllerOf, isPlaceholder } from '../checks/kops-dns.ts';
import type { ApiFailure, Snapshot } from '../snapshot.ts';

/** What doctor asks of the machine that it runs on. */
export interface Machine {
  /** Empty if the name does not resolve. */
  resolve(host: string): Promise<string[]>;
  kubectlVersion(): Promise<string | undefined>;
}

export const PROBE = { timeoutMs: 10_000 };

export const thisMachine: Machine = {
  resolve: async (host) => (await lookup(host, { all: true }).catch(() => [])).map(({ address }) => address),
  kubectlVersion: () =>
    promisify(execFile)('kubectl', ['version', '--client', '--output=json'], { timeout: PROBE.timeoutMs })
      .then(({ stdout }) => String(JSON.parse(stdout).clientVersion.gitVersion))
      // With no kubectl there is none to be skewed.
      .catch(() => undefined),
};

function failureOf(error: unknown): ApiFailure {
  if (!(error instanceof ApiError)) throw error;
  return { status: error.status, code: codeOf(error.cause), message: error.message };
}

export async function attempt<Value>(
  snapshot: Snapshot,
  what: string,
  read: () => Promise<Value>,
): Promise<Value | undefined> {
  try {
    return await read();
  } catch (error) {
    snapshot.skipped.push({ what, reason: failureOf(error).message });
    return undefined;
  }
}

/** A few at a time, to go easy on an API server that may be in trouble. */
export async function inParallel<Item>(items: readonly Item[], work: (item: Item) => Promise<unknown>): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: 8 }, worker));
}

function hostOf({ server = '' }: Snapshot): string {
  return new URL(server).hostname.replace(/^\[|\]$/g, '');
}

/** False if there is no point in going on. The name is resolved first, so that a placeholder is never dialled. */
export async function contact(api: KubeApi, snapshot: Snapshot, machine: Machine): Promise<boolean> {
  const addresses = await machine.resolve(hostOf(snapshot));
  snapshot.addresses.set(hostOf(snapshot), addresses);
  if (addresses.some(isPlaceholder)) return false;
  try {
    const { body } = await api.request<{ gitVersion?: string } | null>('GET', '/version', PROBE);
    snapshot.versions.server = body?.gitVersion;
  } catch (error) {
    if (hasStatus(error, 403)) snapshot.skipped.push({ what: 'version skew', reason: error.message });
    else snapshot.unreachable = failureOf(error);
  }
  return !snapshot.unreachable;
}

/** The nodes of a kops cluster find the control plane by these names, which can lag behind the public one. */
export async function resolveInternalNames(snapshot: Snapshot, machine: Machine): Promise<void> {
  const cluster = /^api\.(?:internal\.)?(.+)$/.exec(hostOf(snapshot))?.[1];
  if (!cluster || !dnsControllerOf(snapshot)) return;
  for (const host of [`api.internal.${cluster}`, `kops-controller.internal.${cluster}`])
    snapshot.addresses.set(host, await machine.resolve(host));
}

interface Group {
  name: string;
  versions: { groupVersion: string }[];
  preferredVersion: { groupVersion: string };
}

/** Asks for each group version as an older client does, and returns the preferred one of each group. */
export async function readDiscovery(api: KubeApi, snapshot: Snapshot): Promise<Map<string, string>> {
  const ask = async <Body>(path: string): Promise<Body | undefined> => {
    try {
      return (await api.request<Body>('GET', path, PROBE)).body;
    } catch (error) {
      if (hasStatus(error, 403)) snapshot.skipped.push({ what: `discovery of ${path}`, reason: error.message });
      else snapshot.discovery.set(path, failureOf(error));
      return undefined;
    }
  };
  const groups = (await ask<{ groups?: Group[] }>('/apis'))?.groups ?? [];
  const paths = groups.flatMap(({ versions }) => versions.map(({ groupVersion }) => `/apis/${groupVersion}`));
  await inParallel(['/api/v1', ...paths], async (path) => {
    const body = await ask<{ resources?: unknown[] }>(path);
    if (body && !body.resources?.length) snapshot.discovery.set(path, 'empty');
  });
  return new Map(groups.map(({ name, preferredVersion }) => [name, preferredVersion.groupVersion]));
}
