import { setTimeout as sleep } from 'node:timers/promises';
import { hasStatus, type KubeApi } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import { CONTROLLER_NAME } from '../kube/records.ts';
import type { Raw } from '../kube/schema.ts';

/** Three of a leader's renewals. */
const WAIT_MS = 6000;
const POLL_MS = 100;

/**
 * Why no controller is seen to lead, if none is. It waits to see the Lease renewed, since the time in it is by another
 * machine's clock, and is still recent just after the leader has died.
 */
export async function whyNoLeader(api: KubeApi, namespace: string): Promise<string | undefined> {
  const read = () => api.get<Raw<'leases'>>(resourcePath('leases', namespace, CONTROLLER_NAME));
  try {
    const first = await read();
    if (!first) return 'no controller has ever led';
    const deadline = performance.now() + WAIT_MS;
    while (performance.now() < deadline) {
      await sleep(POLL_MS);
      const { holderIdentity, renewTime } = (await read())?.spec ?? {};
      if (holderIdentity && renewTime !== first.spec?.renewTime) return undefined;
    }
    return `no controller leads: its Lease was last renewed at ${first.spec?.renewTime}`;
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return `cannot tell whether a controller leads: ${error.message}`;
  }
}
