import { createInterface } from 'node:readline';
import { UserError } from '../errors.ts';
import { resourcePath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import type { KubeApi } from './api.ts';

const FAIL_OPENS = 'apiserver_admission_webhook_fail_open_count';
const SAMPLE = /^\w+\{(?:.*,)?name="([^"]+)".*\} (\S+)/;
const TIMEOUT_MS = 20_000;
/** An API server renews its Lease every 10 s, and leaves it behind when it ends. */
const LEASE_OVERDUE_MS = 40_000;

/** One API server's fail-opens since its start, by the webhook's name. Its start is all that tells it from the others. */
export interface ApiServerReading {
  /** In milliseconds, rounded down to the second. */
  startedAt: number;
  counts: Map<string, number>;
}

/**
 * From whichever API server answers. Its metrics can have tens of megabytes, and come in the order of their names. So they
 * are read line by line, and only as far as needed. That also closes the connection, so the next call may meet another server.
 */
export async function readFailOpens(api: KubeApi, mostWebhooks: number): Promise<ApiServerReading> {
  const response = await api.open('GET', '/metrics', { accept: 'text/plain', timeoutMs: TIMEOUT_MS, retries: 0 });
  try {
    const startedAt = Number(response.headers['process-start-time-unix']) * 1000;
    if (!startedAt) throw new UserError('the answer does not say when its server started');
    const counts = new Map<string, number>();
    for await (const line of createInterface({ input: response })) {
      const [family = ''] = /^\w*/.exec(line) ?? [];
      if (family > FAIL_OPENS) return { startedAt, counts };
      const [, name, value] = (family === FAIL_OPENS && SAMPLE.exec(line)) || [];
      // A mutating and a validating webhook can have one name.
      if (name) counts.set(name, (counts.get(name) ?? 0) + Number(value));
      if (counts.size > mostWebhooks) throw new UserError(`more than ${mostWebhooks} webhooks have failed open`);
    }
    throw new UserError('the answer is cut off');
  } finally {
    response.destroy();
  }
}

/** 0 if they keep no Leases. */
export async function countApiServers(api: KubeApi): Promise<number> {
  const query = { labelSelector: 'apiserver.kubernetes.io/identity=kube-apiserver' };
  const leases = await api.listAll<Raw<'leases'>>(resourcePath('leases', 'kube-system'), { query });
  const renewals = leases.map(({ spec }) => Date.parse(spec?.renewTime ?? '') || 0);
  return renewals.filter((at) => at > Math.max(...renewals) - LEASE_OVERDUE_MS).length;
}
