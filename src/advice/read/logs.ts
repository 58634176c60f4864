import { text } from 'node:stream/consumers';
import { groupBy } from '../../collections.ts';
import { messageOf } from '../../errors.ts';
import type { KubeApi } from '../../kube/api.ts';
import { failingContainers, isAiling, type Pod, type Snapshot } from '../../model/snapshot.ts';
import { idOf, resourcePath } from '../../objects/kinds.ts';
import { inParallel } from '../../retry.ts';

const MOST_PODS = 24;
/** Logs come from kubelets, which in a broken cluster may not answer. */
const TIMEOUT_MS = 4000;
const ADD_ONS = /^(flux-system|cert-manager|linkerd.*|kube-system)$/;

function hasOutput({ restartCount, state }: ReturnType<typeof failingContainers>[number]): boolean {
  return Boolean(restartCount) || !state.waiting;
}

/** Add-ons first, and one pod of each workload before a second of any. */
function worthReading({ pods }: Snapshot): Pod[] {
  const failing = pods.filter((pod) => isAiling(pod) && failingContainers(pod).some(hasOutput));
  const byOwner = groupBy(failing, ({ metadata }) => `${metadata.namespace}/${metadata.ownerReferences[0]?.name}`);
  return [...byOwner.values()]
    .flatMap((group) =>
      group.map((pod, turn) => ({ pod, rank: turn + (ADD_ONS.test(pod.metadata.namespace) ? 0 : 0.5) })),
    )
    .sort((a, b) => a.rank - b.rank)
    .map(({ pod }) => pod);
}

async function tailOf(api: KubeApi, pod: Pod): Promise<string> {
  const path = `${resourcePath('pods', pod.metadata.namespace, pod.metadata.name)}/log`;
  const tails = failingContainers(pod)
    .filter(hasOutput)
    .slice(0, 3)
    .map(async ({ name, restartCount, state }) => {
      // A container that has just started again has not yet reached its timeout.
      const previous = `${Boolean(restartCount) && !state.terminated}`;
      const query = { container: name, previous, tailLines: '30', limitBytes: '32768' };
      return text(await api.open('GET', path, { query, accept: '*/*', timeoutMs: TIMEOUT_MS }));
    });
  return (await Promise.all(tails)).join('\n');
}

/** A timeout on the API's ClusterIP is usually written to the log and nowhere else. */
export async function readLogs(api: KubeApi, snapshot: Snapshot): Promise<void> {
  const pods = worthReading(snapshot);
  const failures: string[] = [];
  await inParallel(pods.slice(0, MOST_PODS), (pod) =>
    tailOf(api, pod).then(
      (tail) => snapshot.logs.set(idOf(pod), tail),
      (error: unknown) => failures.push(messageOf(error)),
    ),
  );
  const [reason = `at most ${MOST_PODS} are read`] = failures;
  const unread = pods.length - snapshot.logs.size;
  if (unread > 0)
    snapshot.skipped.push({ what: `the logs of ${unread} of ${pods.length} failing pods`, reason, kind: 'symptoms' });
}
