import { setTimeout as sleep } from 'node:timers/promises';
import { POD_CREATION } from '../admission/match.ts';
import type { Config } from '../config/config.ts';
import type { Period } from '../durations.ts';
import { type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import { type KubeObject, resourcePath } from '../objects/kinds.ts';
import type { Configurations } from '../objects/webhooks.ts';
import { type FoundMirror, mirrorsIn } from '../plan/source.ts';
import { Backoff } from '../retry.ts';
import { printable } from '../text.ts';
import type { Allowance } from '../verdict/allowance.ts';
import { type ExposedConfig, exposure, pastEntries, widestEntries } from './exposure.ts';
import { fixFor, type SweepFinding } from './findings.ts';
import { asSubmitted, plainPodBeside, type WholePod } from './replay.ts';
import { cannotCheck, dryRunHazard, type Trial, type TrialResult } from './trial.ts';

export interface SweepOptions {
  config: ExposedConfig & Partial<Pick<Config, 'allow'>>;
  allowances?: readonly Allowance[];
  /** The times in which any pod may have skipped a webhook. */
  skipped?: readonly Period[];
  configurations: Configurations;
  /** The entries that admitted the pods, if they are no longer among the configurations. */
  mirrors?: readonly FoundMirror[];
  /** Pods created between these times are checked. Milliseconds. */
  from: number;
  until: number;
  trial: Trial;
  /** Tests the proxy and the engines now, and says what is wrong with them if anything is. */
  outage(): Promise<string | undefined>;
  signal?: AbortSignal;
}

interface Suspect {
  path: string;
  rule: string;
  backoff: Backoff;
}

const LONGEST_DETAIL = 400;
/** An engine under load fails a request now and then, but hardly the same one three times while it answers others. */
const MOST_TRIES = 3;
const FIRST_RETRY_MS = 500;

async function listSuspects(api: KubeApi, options: SweepOptions) {
  const { config, allowances, configurations, mirrors = mirrorsIn(configurations), from, until } = options;
  // A mirror may have matched more in the outage than it does now.
  const entries = [...widestEntries(config), ...pastEntries(mirrors)];
  const exposed = exposure(config, entries, config.allow?.enabled ? allowances : [], options.skipped);
  const suspects: Suspect[] = [];
  for await (const { metadata } of api.list<KubeObject>(resourcePath('pods'), { accept: METADATA_ONLY })) {
    const { namespace = '', name, annotations, creationTimestamp = '' } = metadata;
    // Creation times are rounded down to the second.
    const at = Date.parse(creationTimestamp);
    // A static pod runs whatever admission says of its copy in the API.
    const isDue = at + 1000 > from && at <= until && !annotations?.['kubernetes.io/config.mirror'];
    const found = isDue && exposed({ ...POD_CREATION, namespace, name, at });
    if (found) suspects.push({ path: resourcePath('pods', namespace, name), rule: found.rule, backoff: new Backoff() });
  }
  return suspects;
}

export async function refuseInOutage(options: Pick<SweepOptions, 'outage'>): Promise<void> {
  const outage = await options.outage();
  if (outage) throw cannotCheck(outage);
}

/**
 * Throws unless the engine answers for other pods. Neither test is enough alone: the proxy takes seconds to give up on an
 * engine that fails every request, and while the proxy is away the API server admits the plain pod by itself.
 */
async function ruleOutOutage(pod: WholePod, options: SweepOptions): Promise<void> {
  const plain = await options.trial(plainPodBeside(pod));
  if (plain?.unanswered)
    throw cannotCheck(
      `the engine fails even on a plain pod in ${pod.metadata.namespace}: ${printable(plain.detail, LONGEST_DETAIL)}`,
    );
  await refuseInOutage(options);
}

function findingOf(pod: WholePod, rule: string, { verdict, detail: whole }: TrialResult): SweepFinding {
  const { namespace = '', name, uid = '', creationTimestamp: createdAt = '' } = pod.metadata;
  const detail = printable(whole.slice(0, 4 * LONGEST_DETAIL).replace(/\s+/g, ' '), LONGEST_DETAIL);
  return { namespace, pod: name, uid, createdAt, rule, verdict, detail, fix: fixFor(pod, verdict) };
}

/**
 * Submits each covered pod again as a dry run, and yields those that admission would not leave as they are.
 * It throws on an outage and where a dry run would have effects, but no one pod can keep it from ending.
 */
export async function* sweep(api: KubeApi, options: SweepOptions): AsyncGenerator<SweepFinding> {
  const { configurations, signal } = options;
  // Listed to the end first, because a list's continue token expires within minutes.
  const queue = await listSuspects(api, options);
  const orTurnOff = ', or set sweep.enabled to false';
  const hazard = queue.length > 0 && (await dryRunHazard(api, options.config, configurations, orTurnOff));
  if (hazard) throw cannotCheck(hazard);
  for (const suspect of queue) {
    const { path, rule, backoff } = suspect;
    signal?.throwIfAborted();
    if (backoff.waitMs > 0) await sleep(backoff.waitMs, undefined, { signal });
    const pod = await api.get<WholePod>(path);
    if (!pod || pod.metadata.deletionTimestamp) continue;
    const result = await options.trial(asSubmitted(pod));
    if (result?.unanswered) {
      await ruleOutOutage(pod, options);
      backoff.failed(FIRST_RETRY_MS);
    }
    if (result?.unanswered && backoff.failures < MOST_TRIES) queue.push(suspect);
    else if (result) yield findingOf(pod, rule, result);
  }
  // An engine that restarted meanwhile may have answered before it had loaded its policies, and without the proxy the API
  // server passes a dry run unchecked.
  await refuseInOutage(options);
}
