import { podWebhooksIn } from '../admission/match.ts';
import { readRefusal } from '../admission/refusal.ts';
import type { Config } from '../config/config.ts';
import { actsOnDryRuns, ENGINE_KINDS } from '../engines/kinds.ts';
import { UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { ApiError, orApiError } from '../kube/errors.ts';
import { resourcePath } from '../objects/kinds.ts';
import { type Configurations, pathOf } from '../objects/webhooks.ts';
import { enginePathOf } from '../plan/names.ts';
import { mirrorsIn, pairsOf } from '../plan/source.ts';
import { UNCHECKED_PREFIX } from '../wire/reply.ts';
import type { SweepFinding } from './findings.ts';
import { mutationsBetween, underFreeName, type WholePod } from './replay.ts';

/** Why a dry-run create of a pod could change the cluster, if it could. */
export async function dryRunHazard(
  api: KubeApi,
  { engines }: Pick<Config, 'engines'>,
  { find }: Configurations,
  otherWayOut = '',
): Promise<string | undefined> {
  for (const engine of engines) {
    // The mirror counts too, since it can outlive its source's webhooks.
    const path = pairsOf(engine, find)
      .flatMap(({ source, mirror }) => [
        ...podWebhooksIn(source).map(pathOf),
        ...podWebhooksIn(mirror).map(enginePathOf),
      ])
      .find(actsOnDryRuns);
    const hazard = path && (await ENGINE_KINDS[engine.type].dryRunHazard?.(api, engine, path, otherWayOut));
    if (hazard) return hazard;
  }
  return undefined;
}

/** What submitting a pod again showed. */
export interface TrialResult extends Pick<SweepFinding, 'verdict' | 'detail'> {
  /** The engine gave no answer, which may be this pod's doing or an outage. */
  unanswered?: boolean;
}

/** Submits a pod, and creates nothing. Undefined if admission would leave it as it is. */
export type Trial = (pod: WholePod) => Promise<TrialResult | undefined>;

export function cannotCheck(cause: string): UserError {
  return new UserError(`pods cannot be checked now, because ${cause}`);
}

export function resultOfAdmission(submitted: WholePod, admitted: WholePod): TrialResult | undefined {
  const mutations = mutationsBetween(submitted, admitted);
  return mutations.length > 0 ? { verdict: 'unmutated', detail: `admission would ${mutations.join(', ')}` } : undefined;
}

function resultOfRefusal(error: ApiError, mirrored: Set<string>): TrialResult {
  const refusal = readRefusal(error.message);
  if (refusal.kind === 'denied') return { verdict: 'denied', detail: refusal.reason };
  if ([0, 401, 429].includes(error.status)) throw error;
  if (refusal.kind === 'proxy' && refusal.outage) throw cannotCheck('the engine is not answering');
  const unanswered = refusal.kind === 'proxy' || (refusal.kind === 'unanswered' && mirrored.has(refusal.webhook));
  return { verdict: 'undetermined', detail: `the dry run failed: ${error.message}`, unanswered };
}

/** A server-side dry run meets all of admission, and takes the right to create pods. */
export function dryRunTrial(api: KubeApi, configurations: Configurations): Trial {
  const mirrored = new Set(
    mirrorsIn(configurations).flatMap(({ object }) => object.webhooks?.map(({ name }) => name) ?? []),
  );
  return async (pod) => {
    const options = { body: underFreeName(pod), query: { dryRun: 'All' } };
    const reply = await orApiError(
      api.request<WholePod>('POST', resourcePath('pods', pod.metadata.namespace), options),
    );
    if (reply instanceof ApiError) return resultOfRefusal(reply, mirrored);
    return reply.warnings.includes(UNCHECKED_PREFIX)
      ? { verdict: 'undetermined', detail: 'the dry run was admitted unchecked too', unanswered: true }
      : resultOfAdmission(pod, reply.body);
  };
}
