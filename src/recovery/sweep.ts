import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../config/config.ts';
import { type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import type { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import type { KubeObject } from '../kube/objects.ts';
import { rulesMatch } from '../kube/webhook-match.ts';
import { sourceIgnores } from '../mirror/names.ts';
import { mirrorsIn } from '../mirror/source.ts';
import { printable } from '../text.ts';
import { IGNORE_RULE } from '../verdict/decide.ts';
import { compileRule } from '../verdict/match.ts';
import { Backoff } from './backoff.ts';
import { type Finding, fixFor } from './findings.ts';
import { asSubmitted, type Pod, plainPodBeside } from './replay.ts';
import { dryRunHazard } from './side-effects.ts';
import { cannotCheck, type Result, type Trial } from './trial.ts';
import { POD_CREATION } from './webhooks.ts';

export interface SweepOptions {
  config: Config;
  configurations: Configurations;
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

/** Who created a pod is not on record, so a rule's users and groups are taken to have matched. */
function coverage({ config, configurations }: SweepOptions): (pod: KubeObject) => string | undefined {
  const rules = config.rules.map((rule) => ({
    name: rule.name,
    until: rule.until ?? Number.POSITIVE_INFINITY,
    matches: compileRule({ ...rule, users: undefined, groups: undefined }),
  }));
  const entries = mirrorsIn(configurations).flatMap(({ object }) => object.webhooks ?? []);
  const ignoring = entries.some((entry) => sourceIgnores(entry) && rulesMatch(entry.rules, POD_CREATION));
  return ({ metadata: { namespace = '', name, annotations, creationTimestamp = '' } }) => {
    // A static pod runs whatever admission says of its copy in the API.
    if (annotations?.['kubernetes.io/config.mirror']) return undefined;
    const request = { ...POD_CREATION, namespace, name, user: '', groups: [] };
    return (
      rules.find(({ until, matches }) => Date.parse(creationTimestamp) <= until && matches(request))?.name ??
      (ignoring ? IGNORE_RULE : undefined)
    );
  };
}

async function listSuspects(api: KubeApi, options: SweepOptions): Promise<Suspect[]> {
  const ruleFor = coverage(options);
  const suspects: Suspect[] = [];
  for await (const pod of api.list<KubeObject>(resourcePath('pods'), { accept: METADATA_ONLY })) {
    const { namespace, name, creationTimestamp = '' } = pod.metadata;
    // Creation times are rounded down to the second.
    const created = Date.parse(creationTimestamp);
    const rule = created + 1000 > options.from && created <= options.until ? ruleFor(pod) : undefined;
    if (rule) suspects.push({ path: resourcePath('pods', namespace, name), rule, backoff: new Backoff() });
  }
  return suspects;
}

/**
 * Throws unless the engine answers for other pods. Neither test is enough alone: the proxy takes seconds to give up on an
 * engine that fails every request, and while the proxy is away the API server admits the plain pod by itself.
 */
async function ruleOutOutage(pod: Pod, options: SweepOptions): Promise<void> {
  const plain = await options.trial(plainPodBeside(pod));
  if (plain?.unanswered)
    throw cannotCheck(
      `the engine fails even on a plain pod in ${pod.metadata.namespace}: ${printable(plain.detail, LONGEST_DETAIL)}`,
    );
  const outage = await options.outage();
  if (outage) throw cannotCheck(outage);
}

function findingOf(pod: Pod, rule: string, { verdict, detail: whole }: Result): Finding {
  const { namespace = '', name, uid = '', creationTimestamp: createdAt = '' } = pod.metadata;
  const detail = printable(whole.slice(0, 4 * LONGEST_DETAIL).replace(/\s+/g, ' '), LONGEST_DETAIL);
  return { namespace, pod: name, uid, createdAt, rule, verdict, detail, fix: fixFor(pod, verdict) };
}

/**
 * Submits each covered pod again as a dry run, and yields those that admission would not leave as they are.
 * It throws on an outage and where a dry run would have effects, but no one pod can keep it from ending.
 */
export async function* sweep(api: KubeApi, options: SweepOptions): AsyncGenerator<Finding> {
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
    const pod = await api.get<Pod>(path);
    if (!pod || pod.metadata.deletionTimestamp) continue;
    const result = await options.trial(asSubmitted(pod));
    if (result?.unanswered) {
      await ruleOutOutage(pod, options);
      backoff.failed(FIRST_RETRY_MS);
    }
    if (result?.unanswered && backoff.failures < MOST_TRIES) queue.push(suspect);
    else if (result) yield findingOf(pod, rule, result);
  }
}
