import { setTimeout as sleep } from 'node:timers/promises';
import { podTrial } from '../advice/pod-trial.ts';
import { missedIn, probe, witnessesIn } from '../advice/read/probes.ts';
import { entriesFor, type RescuePlan } from '../advice/rescue/plan.ts';
import { podsToDrain } from '../advice/rescue/stuck.ts';
import { unique } from '../collections.ts';
import { UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { ApiError, unlessStatus } from '../kube/errors.ts';
import { disown, saveForOwner } from '../kube/ownership.ts';
import { distinctServers, type WebhookServer } from '../model/servers.ts';
import { findService, isAiling } from '../model/snapshot.ts';
import { whyAiling } from '../model/workloads.ts';
import { configurationsPath, resourcePath } from '../objects/kinds.ts';
import { RESCUE_MANAGER, rescuedWebhooks, withoutRescue } from '../objects/rescued.ts';
import { SCHEMAS } from '../objects/schema.ts';
import { type Configuration, canonical, titleOf, type WebhookConfiguration } from '../objects/webhooks.ts';
import { isEntry } from '../plan/in-place.ts';
import { withRescue } from '../plan/rescue.ts';
import { isMirror } from '../plan/source.ts';
import { findStalledWorkloads, nudge, withoutReadyEndpoints } from '../recovery/wake.ts';
import { waitWhile } from '../retry.ts';
import { capitalised, someOf } from '../text.ts';

const ROUND_MS = 500;
const NUDGE_MS = 1000;
/** Between two dry runs to a server that answers, each of which may give an Event. */
const RETRY_MS = 10_000;
const PUT_BACK_MS = 30_000;

export interface RescueOptions {
  /** When the first webhook was split, in milliseconds. */
  since: number;
  /** Ends the wait. */
  signal: AbortSignal;
  say(line: string): void;
}

const isPassing = (error: unknown): error is ApiError =>
  error instanceof ApiError && ([0, 409, 429].includes(error.status) || error.status >= 500);

/** Resolves with an error that the next try may not meet, and throws any other. */
function orPassing(work: Promise<unknown>): Promise<ApiError | undefined> {
  return work.then(
    () => undefined,
    (error: unknown) => (isPassing(error) ? error : Promise.reject(error)),
  );
}

async function write(api: KubeApi, stored: Configuration, wanted: WebhookConfiguration): Promise<void> {
  const collection = configurationsPath(stored.kind);
  if (wanted === stored.object) return disown(api, collection, wanted, RESCUE_MANAGER);
  const saved = await unlessStatus(saveForOwner(api, collection, wanted, RESCUE_MANAGER), 404);
  if (saved && rescuedWebhooks(saved).join() !== rescuedWebhooks(wanted).join())
    throw new UserError(`an admission policy has undone the change to ${titleOf(stored)}`);
}

/** Takes all that any rescue has left out of the cluster. */
export async function putBack(api: KubeApi, say: RescueOptions['say']): Promise<void> {
  const all = async (): Promise<void> => {
    // One that is refused must not keep the others open.
    const errors: unknown[] = [];
    for (const each of (await api.configurations()).rescued)
      await write(api, each, withoutRescue(each.object)).then(
        () => say(`Put back ${titleOf(each)}.`),
        (error: unknown) => errors.push(error),
      );
    if (errors.length > 0) throw errors.find(isPassing) ?? errors[0];
  };
  const error = await waitWhile(() => orPassing(all()), PUT_BACK_MS, ROUND_MS).catch((cause: Error) => cause);
  if (error)
    throw new UserError(`could not put the webhooks back: ${error.message}. Run \`blackstart rescue --undo\`.`);
}

/** Keeps each of the plan's webhooks split for exactly as long as its server is down. */
class Splitter {
  readonly #api: KubeApi;
  readonly #plan: RescuePlan;
  readonly #options: RescueOptions;
  /** By configuration: what was last asked for, and the webhooks that this has split. */
  readonly #written = new Map<string, { basis: string; names: string[] }>();
  readonly #leftAlone = new Set<string>();
  #settled = '';

  constructor(api: KubeApi, plan: RescuePlan, options: RescueOptions) {
    this.#api = api;
    this.#plan = plan;
    this.#options = options;
  }

  async keep(down: ReadonlySet<string>): Promise<void> {
    const configurations = await this.#api.configurations();
    const seen = [...down, ...configurations.stored.map(({ object }) => object.metadata.resourceVersion)].join();
    if (seen === this.#settled) return;
    const entries = entriesFor(this.#plan, configurations, ({ address }) => down.has(address), this.#options.since);
    for (const [index, stored] of configurations.stored.entries()) {
      const original = configurations.all[index] as Configuration;
      const isTakenBack = this.#isTakenBack(stored);
      await this.#bringTo(stored, isTakenBack ? original.object : withRescue(original, entries));
    }
    this.#settled = seen;
  }

  /** Whether its owner has undone the split. A rewrite of Blackstart's own entries, as in a failover, does not count. */
  #isTakenBack(stored: Configuration): boolean {
    const [title, split] = [titleOf(stored), rescuedWebhooks(stored.object)];
    const lost = this.#written.get(title)?.names.filter((name) => !split.includes(name)) ?? [];
    if (lost.length > 0) this.#written.delete(title);
    if (!isMirror(stored.object) && lost.some((name) => !isEntry({ name }))) {
      this.#leftAlone.add(title);
      this.#options.say(`The owner of ${title} has rewritten it, so it is left alone.`);
    }
    return this.#leftAlone.has(title);
  }

  async #bringTo(stored: Configuration, wanted: WebhookConfiguration): Promise<void> {
    const [title, names] = [titleOf(stored), rescuedWebhooks(wanted)];
    if (names.length === 0 && wanted === stored.object) return;
    // Not compared with what is stored, which a provider may have added to.
    const basis = canonical(wanted.webhooks);
    if (names.length > 0 && this.#written.get(title)?.basis === basis) return;
    const before = rescuedWebhooks(stored.object);
    await write(this.#api, stored, wanted);
    this.#written.set(title, { basis, names });
    if (names.join() === before.join()) return;
    this.#options.say(names.length > 0 ? `Split ${title}.` : `Put back ${title}.`);
  }
}

/** Gives a function that tells why a server does not answer now, if it does not. */
export async function serverCheck(api: KubeApi, { snapshot }: RescuePlan) {
  const [trial, witnesses] = [await podTrial(api, snapshot), witnessesIn(snapshot)];
  async function whyUnready({ namespace, name }: { namespace: string; name: string }): Promise<string> {
    const selector = Object.entries(findService(snapshot, { namespace, name })?.spec.selector ?? {});
    const query = { labelSelector: selector.map((each) => each.join('=')).join() };
    const pods = selector.length > 0 ? await api.listAll<object>(resourcePath('pods', namespace), { query }) : [];
    const pod = pods.map((each) => SCHEMAS.pods.parse(each)).find(isAiling);
    return pod ? `pod ${pod.metadata.name} ${whyAiling(pod)}` : 'it has no ready endpoint';
  }
  const answeredAt = new Map<string, number>();
  return async (server: WebhookServer): Promise<string | undefined> => {
    const { service } = server.clientConfig;
    const hasEndpoints = service && findService(snapshot, service)?.spec.type !== 'ExternalName';
    if (hasEndpoints && (await withoutReadyEndpoints(api, [service])).length > 0) return whyUnready(service);
    if (performance.now() < (answeredAt.get(server.address) ?? -RETRY_MS) + RETRY_MS) return undefined;
    if ((await probe(api, server, snapshot)) === 'unreachable') return 'its endpoints are listed, and do not answer';
    const missed = await missedIn(witnesses.get(server.address) ?? 'default', trial, snapshot);
    if (missed === server.address) return 'the API server cannot call it';
    // A refusal for want of another server hides this one's.
    if (!missed) answeredAt.set(server.address, performance.now());
    return undefined;
  };
}

async function whyDraining(api: KubeApi, { stuck, snapshot }: RescuePlan): Promise<string | undefined> {
  if (stuck.drain.length === 0) return undefined;
  const nodes = (await api.listAll<object>(resourcePath('nodes'))).map((each) => SCHEMAS.nodes.parse(each));
  const names = unique(podsToDrain(snapshot).map(({ spec }) => spec.nodeName));
  const lists = names.map((name) =>
    api.listAll<object>(resourcePath('pods'), { query: { fieldSelector: `spec.nodeName=${name}` } }),
  );
  const left = podsToDrain({ nodes, pods: (await Promise.all(lists)).flat().map((each) => SCHEMAS.pods.parse(each)) });
  if (left.length === 0) return undefined;
  const where = someOf(left.map(({ spec }) => spec.nodeName ?? ''));
  return `Waiting for the drain of ${where}, which has ${left.length} to go. If it has given up, start it again now.`;
}

/** Again and again, since the API server loads a change only after a moment, and Events do not show each refusal. */
async function keepWaking(api: KubeApi, { rules }: RescuePlan, { signal, say }: RescueOptions): Promise<void> {
  const namespaces = unique(rules.flatMap(({ namespaces = [], resources }) => (resources ? [] : namespaces)));
  const wakeIn = async (namespace: string): Promise<void> => {
    for (const stalled of await findStalledWorkloads(api, namespace))
      await nudge(api, stalled, {
        signal,
        woke: ({ kind, name, error }) => void (error || say(`Woke ${kind} ${namespace}/${name}.`)),
      });
  };
  const repeat = async (namespace: string): Promise<void> => {
    while (!signal.aborted) {
      await wakeIn(namespace).catch(
        (error: Error) => signal.aborted || say(`Could not wake the workloads in ${namespace}: ${error.message}`),
      );
      await sleep(NUDGE_MS, undefined, { signal }).catch(() => undefined);
    }
  };
  await Promise.all(namespaces.map(repeat));
}

async function waitUntilFree(api: KubeApi, plan: RescuePlan, options: RescueOptions, opened: () => void) {
  const { signal, say } = options;
  // A write that is on its way must end before it can be undone. A read need not.
  const reader = api.fenced({ signal, holds: () => !signal.aborted });
  const [splitter, whyDown] = [new Splitter(api, plan, options), await serverCheck(reader, plan)];
  const servers = new Map(
    [...distinctServers(plan.hooks, plan.snapshot), ...plan.awaited].map((server) => [server.address, server]),
  );
  const drainers = distinctServers(
    plan.stuck.drain.flatMap(({ hooks }) => hooks),
    plan.snapshot,
  );
  let isFree = false;
  const round = async (): Promise<void> => {
    const causes = await Promise.all(
      [...servers].map(async ([address, server]) => [address, await whyDown(server)] as const),
    );
    const down = new Map(causes.filter(([, why]) => why));
    const draining = drainers.some(({ address }) => down.has(address)) && (await whyDraining(reader, plan));
    isFree = !draining && !plan.awaited.some(({ address }) => down.has(address));
    if (!isFree) await splitter.keep(new Set(down.keys()));
    if (!isFree) opened();
    for (const { address } of plan.awaited)
      say(down.has(address) ? `Waiting for ${address}: ${down.get(address)}` : `${capitalised(address)} answers.`);
    if (draining) say(draining);
  };
  while (!isFree) {
    const error = await orPassing(round());
    if (error && error.status !== 409) say(`Trying again: ${error.message}`);
    if (!isFree) await sleep(ROUND_MS, undefined, { signal });
  }
}

/** Resolves with whether the cluster came free. However it ends, the webhooks are put back first. */
export async function rescue(api: KubeApi, plan: RescuePlan, options: RescueOptions): Promise<boolean> {
  const ended = new AbortController();
  let waking: Promise<void> | undefined;
  const opened = (): void => {
    const { signal } = ended;
    waking ??= keepWaking(api.fenced({ signal, holds: () => !signal.aborted }), plan, { ...options, signal });
  };
  try {
    await waitUntilFree(api, plan, options, opened);
    return true;
  } catch (error) {
    if (options.signal.aborted) return false;
    throw error;
  } finally {
    ended.abort();
    await Promise.all([putBack(api, options.say), waking]);
  }
}
