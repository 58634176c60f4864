import { ApiError, type KubeApi } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import type { Webhook, WebhookConfiguration } from '../kube/objects.ts';
import { reachEntriesOf } from '../mirror/reach.ts';
import { type Reached, readReachMessage } from '../wire/reach.ts';

/** What a dry run through the test webhook showed. */
export interface Reach {
  reached: boolean;
  /** Every replica that answered sees the engine healthy. */
  healthy: boolean;
  cause?: string;
  lastAdmittedAt?: string;
}

async function ask(api: KubeApi, namespace: string, entry: Webhook): Promise<Reached | string> {
  const body = { metadata: { generateName: 'blackstart-reach-', labels: entry.objectSelector?.matchLabels } };
  try {
    await api.request('POST', resourcePath('leases', namespace), {
      body,
      query: { dryRun: 'All' },
      timeoutMs: 5000,
    });
    return 'the API server has not loaded the test webhook yet';
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return readReachMessage(error.message) ?? error.message.replace(/^.*failed to call webhook: /, '');
  }
}

export async function testReach(
  api: KubeApi,
  namespace: string,
  configuration: WebhookConfiguration,
  engine: string,
): Promise<Reach> {
  const entries = reachEntriesOf(configuration, engine);
  if (entries.length === 0)
    return { reached: false, healthy: false, cause: `the controller does not know engine "${engine}" yet` };
  const results = await Promise.all(entries.map((entry) => ask(api, namespace, entry)));
  const failure = results.find((result) => typeof result === 'string');
  if (failure !== undefined)
    return { reached: false, healthy: false, cause: `the API server cannot reach the proxy: ${failure}` };
  const answers = results as Reached[];
  const unwell = answers.find(({ state }) => state !== 'healthy');
  const lastAdmittedAt = answers
    .flatMap((answer) => answer.lastAdmittedAt ?? [])
    .sort()
    .at(-1);
  const cause = unwell && `the proxy finds engine "${engine}" ${unwell.state}: ${unwell.cause}`;
  return { reached: true, healthy: !unwell, cause, lastAdmittedAt };
}
