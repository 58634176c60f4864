import type { Config } from '../config/config.ts';
import { UserError } from '../errors.ts';
import { ApiError, type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import type { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import type { KubeObject } from '../kube/objects.ts';
import { failedWebhook, policyDenial } from '../kube/webhook-failure.ts';
import { rulesMatch } from '../kube/webhook-match.ts';
import { routeOf } from '../mirror/names.ts';
import { mirrorsIn } from '../mirror/source.ts';
import { printable } from '../text.ts';
import { IGNORE_RULE } from '../verdict/decide.ts';
import { compileRule } from '../verdict/match.ts';
import { DENIAL_PREFIX, UNCHECKED_PREFIX } from '../wire/reply.ts';
import { type Finding, fixFor } from './findings.ts';
import { asSubmitted, mutationsBetween, type Pod } from './replay.ts';
import { POD_CREATION } from './webhooks.ts';

export interface SweepOptions {
  config: Config;
  configurations: Configurations;
  /** Pods created between these times are checked. Milliseconds. */
  from: number;
  until: number;
  signal?: AbortSignal;
}

const LONGEST_DETAIL = 400;

/** Who created a pod is not on record, so a rule's users and groups are taken to have matched. */
function coverage({ config, configurations }: SweepOptions): (pod: KubeObject) => string | undefined {
  const rules = config.rules.map((rule) => ({
    name: rule.name,
    matches: compileRule({ ...rule, users: undefined, groups: undefined }),
  }));
  const entries = mirrorsIn(configurations).flatMap(({ object }) => object.webhooks ?? []);
  const ignoring = entries.some(
    (entry) => routeOf(entry)?.policy === 'ignore' && rulesMatch(entry.rules, POD_CREATION),
  );
  return ({ metadata: { namespace = '', name, annotations } }) => {
    // The proxy's own pods never meet a mirror, and a static pod runs whatever admission says of its copy in the API.
    if (namespace === config.namespace || annotations?.['kubernetes.io/config.mirror']) return undefined;
    const request = { ...POD_CREATION, namespace, name, user: '', groups: [] };
    return rules.find(({ matches }) => matches(request))?.name ?? (ignoring ? IGNORE_RULE : undefined);
  };
}

function engineAway(): UserError {
  return new UserError('the engine is not answering, so pods cannot be checked now');
}

async function replay(
  api: KubeApi,
  pod: Pod,
  mirrored: Set<string>,
): Promise<Pick<Finding, 'verdict' | 'detail'> | undefined> {
  const submitted = asSubmitted(pod);
  try {
    const path = resourcePath('pods', pod.metadata.namespace);
    const { body, warnings } = await api.request<Pod>('POST', path, { body: submitted, query: { dryRun: 'All' } });
    if (warnings.includes(UNCHECKED_PREFIX)) throw engineAway();
    const mutations = mutationsBetween(submitted, body);
    return mutations.length > 0
      ? { verdict: 'unmutated', detail: `admission would ${mutations.join(', ')}` }
      : undefined;
  } catch (error) {
    if (!(error instanceof ApiError) || [0, 401, 429].includes(error.status)) throw error;
    const denial = policyDenial(error.message);
    if (denial) return { verdict: 'denied', detail: denial.reason };
    if (error.message.includes(DENIAL_PREFIX) || mirrored.has(failedWebhook(error.message) ?? '')) throw engineAway();
    return { verdict: 'undetermined', detail: `the dry run failed: ${error.message}` };
  }
}

/** Submits each covered pod again as a server-side dry run, and yields those that admission would not leave as they are. */
export async function* sweep(api: KubeApi, options: SweepOptions): AsyncGenerator<Finding> {
  const ruleFor = coverage(options);
  const mirrored = new Set(
    mirrorsIn(options.configurations).flatMap(({ object }) => object.webhooks?.map(({ name }) => name) ?? []),
  );
  // Listed to the end first, because a list's continue token expires within minutes.
  const suspects: { path: string; rule: string }[] = [];
  for await (const pod of api.list<KubeObject>(resourcePath('pods'), { accept: METADATA_ONLY })) {
    const { namespace, name, creationTimestamp = '' } = pod.metadata;
    // Creation times are rounded down to the second.
    const created = Date.parse(creationTimestamp);
    const rule = created + 1000 > options.from && created <= options.until ? ruleFor(pod) : undefined;
    if (rule) suspects.push({ path: resourcePath('pods', namespace, name), rule });
  }
  for (const { path, rule } of suspects) {
    options.signal?.throwIfAborted();
    const pod = await api.get<Pod>(path);
    const result = pod && !pod.metadata.deletionTimestamp ? await replay(api, pod, mirrored) : undefined;
    if (!pod || !result) continue;
    const { namespace = '', name, uid = '', creationTimestamp: createdAt = '' } = pod.metadata;
    const detail = printable(result.detail.slice(0, 4 * LONGEST_DETAIL).replace(/\s+/g, ' '), LONGEST_DETAIL);
    yield {
      namespace,
      pod: name,
      uid,
      createdAt,
      rule,
      verdict: result.verdict,
      detail,
      fix: fixFor(pod, result.verdict),
    };
  }
}
