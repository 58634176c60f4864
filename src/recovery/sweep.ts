import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../config/config.ts';
import { UserError } from '../errors.ts';
import { ApiError, type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import type { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import type { KubeObject } from '../kube/objects.ts';
import { failedWebhook, policyDenial, saysUnavailable } from '../kube/webhook-failure.ts';
import { rulesMatch } from '../kube/webhook-match.ts';
import { isDirect, routeOf } from '../mirror/names.ts';
import { mirrorsIn } from '../mirror/source.ts';
import { printable } from '../text.ts';
import { IGNORE_RULE } from '../verdict/decide.ts';
import { compileRule } from '../verdict/match.ts';
import { DENIAL_PREFIX, UNCHECKED_PREFIX } from '../wire/reply.ts';
import { Backoff } from './backoff.ts';
import { type Finding, fixFor } from './findings.ts';
import { asSubmitted, mutationsBetween, type Pod, plainPodBeside } from './replay.ts';
import { dryRunHazard } from './side-effects.ts';
import { POD_CREATION } from './webhooks.ts';

export interface SweepOptions {
  config: Config;
  configurations: Configurations;
  /** Pods created between these times are checked. Milliseconds. */
  from: number;
  until: number;
  /** Tests the proxy and the engines now, and says what is wrong with them if anything is. */
  outage(): Promise<string | undefined>;
  signal?: AbortSignal;
}

interface Suspect {
  path: string;
  rule: string;
  backoff: Backoff;
}

/** What a dry run showed. */
interface Result extends Pick<Finding, 'verdict' | 'detail'> {
  /** The engine gave no answer, which may be this pod's doing or an outage. */
  unanswered?: boolean;
}

const LONGEST_DETAIL = 400;
/** An engine under load fails a request now and then, but hardly the same one three times while it answers others. */
const MOST_TRIES = 3;
const FIRST_RETRY_MS = 500;

/** Who created a pod is not on record, so a rule's users and groups are taken to have matched. */
function coverage({ config, configurations }: SweepOptions): (pod: KubeObject) => string | undefined {
  const rules = config.rules.map((rule) => ({
    name: rule.name,
    matches: compileRule({ ...rule, users: undefined, groups: undefined }),
  }));
  const entries = mirrorsIn(configurations).flatMap(({ object }) => object.webhooks ?? []);
  const ignoring = entries.some(
    (entry) =>
      (isDirect(entry) ? entry.failurePolicy === 'Ignore' : routeOf(entry)?.policy === 'ignore') &&
      rulesMatch(entry.rules, POD_CREATION),
  );
  return ({ metadata: { namespace = '', name, annotations } }) => {
    // The proxy's own pods never meet a mirror, and a static pod runs whatever admission says of its copy in the API.
    if (namespace === config.namespace || annotations?.['kubernetes.io/config.mirror']) return undefined;
    const request = { ...POD_CREATION, namespace, name, user: '', groups: [] };
    return rules.find(({ matches }) => matches(request))?.name ?? (ignoring ? IGNORE_RULE : undefined);
  };
}

export function cannotCheck(cause: string): UserError {
  return new UserError(`pods cannot be checked now, because ${cause}`);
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

function resultOfRefusal(error: ApiError, mirrored: Set<string>): Result {
  const { status, message } = error;
  const denial = policyDenial(message);
  if (denial) return { verdict: 'denied', detail: denial.reason };
  if ([0, 401, 429].includes(status)) throw error;
  if (saysUnavailable(message)) throw cannotCheck('the engine is not answering');
  const unanswered = message.includes(DENIAL_PREFIX) || mirrored.has(failedWebhook(message) ?? '');
  return { verdict: 'undetermined', detail: `the dry run failed: ${message}`, unanswered };
}

/** Undefined if admission would leave the pod as it is. */
async function dryRun(api: KubeApi, submitted: Pod, mirrored: Set<string>): Promise<Result | undefined> {
  try {
    const path = resourcePath('pods', submitted.metadata.namespace);
    const { body, warnings } = await api.request<Pod>('POST', path, { body: submitted, query: { dryRun: 'All' } });
    if (warnings.includes(UNCHECKED_PREFIX))
      return { verdict: 'undetermined', detail: 'the dry run was admitted unchecked too', unanswered: true };
    const mutations = mutationsBetween(submitted, body);
    return mutations.length > 0
      ? { verdict: 'unmutated', detail: `admission would ${mutations.join(', ')}` }
      : undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return resultOfRefusal(error, mirrored);
  }
}

/**
 * Throws unless the engine answers for other pods. Neither test is enough alone: the proxy takes seconds to give up on an
 * engine that fails every request, and while the proxy is away the API server admits the plain pod by itself.
 */
async function ruleOutOutage(api: KubeApi, pod: Pod, mirrored: Set<string>, options: SweepOptions): Promise<void> {
  const plain = await dryRun(api, plainPodBeside(pod), mirrored);
  if (plain?.unanswered) throw cannotCheck(`the engine fails even on a plain pod in ${pod.metadata.namespace}`);
  const outage = await options.outage();
  if (outage) throw cannotCheck(outage);
}

function findingOf(pod: Pod, rule: string, { verdict, detail: whole }: Result): Finding {
  const { namespace = '', name, uid = '', creationTimestamp: createdAt = '' } = pod.metadata;
  const detail = printable(whole.slice(0, 4 * LONGEST_DETAIL).replace(/\s+/g, ' '), LONGEST_DETAIL);
  return { namespace, pod: name, uid, createdAt, rule, verdict, detail, fix: fixFor(pod, verdict) };
}

/**
 * Submits each covered pod again as a server-side dry run, and yields those that admission would not leave as they are.
 * It throws on an outage and where a dry run would have effects, but no one pod can keep it from ending.
 */
export async function* sweep(api: KubeApi, options: SweepOptions): AsyncGenerator<Finding> {
  const { configurations, signal } = options;
  const mirrored = new Set(
    mirrorsIn(configurations).flatMap(({ object }) => object.webhooks?.map(({ name }) => name) ?? []),
  );
  // Listed to the end first, because a list's continue token expires within minutes.
  const queue = await listSuspects(api, options);
  const hazard = queue.length > 0 && (await dryRunHazard(api, options.config, configurations));
  if (hazard) throw cannotCheck(hazard);
  for (const suspect of queue) {
    const { path, rule, backoff } = suspect;
    signal?.throwIfAborted();
    if (backoff.waitMs > 0) await sleep(backoff.waitMs, undefined, { signal });
    const pod = await api.get<Pod>(path);
    if (!pod || pod.metadata.deletionTimestamp) continue;
    const result = await dryRun(api, asSubmitted(pod), mirrored);
    if (result?.unanswered) {
      await ruleOutOutage(api, pod, mirrored, options);
      backoff.failed(FIRST_RETRY_MS);
    }
    if (result?.unanswered && backoff.failures < MOST_TRIES) queue.push(suspect);
    else if (result) yield findingOf(pod, rule, result);
  }
}
