import { ApiError, type KubeApi } from '../kube/api.ts';
import type { Configurations } from '../kube/configurations.ts';
import { resourcePath } from '../kube/kinds.ts';
import { failedWebhook, policyDenial, saysUnavailable } from '../kube/webhook-failure.ts';
import { mirrorsIn } from '../mirror/source.ts';
import { DENIAL_PREFIX, UNCHECKED_PREFIX } from '../wire/reply.ts';
import { type Pod, underFreeName } from './replay.ts';
import { cannotCheck, type Result, resultOfAdmission, type Trial } from './trial.ts';

function resultOfRefusal(error: ApiError, mirrored: Set<string>): Result {
  const { status, message } = error;
  const denial = policyDenial(message);
  if (denial) return { verdict: 'denied', detail: denial.reason };
  if ([0, 401, 429].includes(status)) throw error;
  if (saysUnavailable(message)) throw cannotCheck('the engine is not answering');
  const unanswered = message.includes(DENIAL_PREFIX) || mirrored.has(failedWebhook(message) ?? '');
  return { verdict: 'undetermined', detail: `the dry run failed: ${message}`, unanswered };
}

/** A server-side dry run meets all of admission, and takes the right to create pods. */
export function dryRunTrial(api: KubeApi, configurations: Configurations): Trial {
  const mirrored = new Set(
    mirrorsIn(configurations).flatMap(({ object }) => object.webhooks?.map(({ name }) => name) ?? []),
  );
  return async (pod) => {
    try {
      const path = resourcePath('pods', pod.metadata.namespace);
      const options = { body: underFreeName(pod), query: { dryRun: 'All' } };
      const { body, warnings } = await api.request<Pod>('POST', path, options);
      return warnings.includes(UNCHECKED_PREFIX)
        ? { verdict: 'undetermined', detail: 'the dry run was admitted unchecked too', unanswered: true }
        : resultOfAdmission(pod, body);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      return resultOfRefusal(error, mirrored);
    }
  };
}
