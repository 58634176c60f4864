import { readRefusal } from '../admission/refusal.ts';
import type { KubeApi } from '../kube/api.ts';
import { ApiError, orApiError } from '../kube/errors.ts';
import { resourcePath } from '../objects/kinds.ts';
import type { Webhook, WebhookConfiguration } from '../objects/webhooks.ts';
import { directTestOf, reachEntriesOf } from '../plan/reach.ts';
import { compareText } from '../text.ts';
import { type Reached, readReachMessage } from '../wire/reply.ts';

/** What a dry run through the test webhook showed. */
export interface Reach {
  reached: boolean;
  /** Every replica that answered sees the engine healthy. */
  healthy: boolean;
  cause?: string;
  lastAdmittedAt?: string;
  /** It was not reached, but not tried either. */
  inconclusive?: boolean;
  /** Some replica gets no connection to the engine. */
  cutOff?: boolean;
  /** From each answer. */
  keyIds?: (string | undefined)[];
}

const NOT_LOADED = 'the API server has not loaded the test webhook yet';

/** Resolves with the refusal, if there is one. */
async function dryRun(api: KubeApi, namespace: string, entry: Webhook): Promise<ApiError | undefined> {
  const body = { metadata: { generateName: 'blackstart-reach-', labels: entry.objectSelector?.matchLabels } };
  const options = { body, query: { dryRun: 'All' }, timeoutMs: 5000 };
  const reply = await orApiError(api.request('POST', resourcePath('leases', namespace), options));
  return reply instanceof ApiError ? reply : undefined;
}

function causeIn(message: string): string {
  const refusal = readRefusal(message);
  return refusal.kind === 'unanswered' ? refusal.cause : message;
}

function unreached(why: string, inconclusive: boolean): Reach {
  return { reached: false, healthy: false, inconclusive, cause: `the API server cannot reach the proxy: ${why}` };
}

async function ask(api: KubeApi, namespace: string, entry: Webhook): Promise<Reached | Reach> {
  const refusal = await dryRun(api, namespace, entry);
  if (!refusal) return unreached(NOT_LOADED, true);
  // With no status, the API server itself gave no answer.
  return readReachMessage(refusal.message) ?? unreached(causeIn(refusal.message), refusal.status === 0);
}

/** Why the API server cannot call the engine itself, if it cannot. Any HTTP response will do. */
export async function testDirect(
  api: KubeApi,
  namespace: string,
  tests: WebhookConfiguration,
  engine: string,
): Promise<string | undefined> {
  const entry = directTestOf(tests, engine) as Webhook;
  const outcome = (await dryRun(api, namespace, entry))?.message;
  if (outcome === undefined) return NOT_LOADED;
  const refusal = readRefusal(outcome);
  const answered =
    'webhook' in refusal && refusal.webhook === entry.name && (refusal.kind !== 'unanswered' || refusal.responded);
  return answered || readReachMessage(outcome) ? undefined : causeIn(outcome);
}

export async function testReach(
  api: KubeApi,
  namespace: string,
  configuration: WebhookConfiguration,
  engine: string,
  onlyPath?: number,
): Promise<Reach> {
  const all = reachEntriesOf(configuration, engine);
  const entries = all.filter((_, index) => onlyPath === undefined || index === onlyPath % all.length);
  if (entries.length === 0)
    return { reached: false, healthy: false, cause: `the controller does not know engine "${engine}" yet` };
  const results = await Promise.all(entries.map((entry) => ask(api, namespace, entry)));
  const failure = results.find((result) => 'reached' in result);
  if (failure) return failure;
  const answers = results as Reached[];
  const unwell = answers.find(({ state }) => state !== 'healthy');
  const [lastAdmittedAt] = answers.flatMap((answer) => answer.lastAdmittedAt ?? []).sort((a, b) => compareText(b, a));
  const cause = unwell && `the proxy finds engine "${engine}" ${unwell.state}: ${unwell.cause}`;
  const [cutOff, keyIds] = [answers.some((each) => each.cutOff), answers.map(({ keyId }) => keyId)];
  return { reached: true, healthy: !unwell, cause, lastAdmittedAt, cutOff, keyIds };
}
