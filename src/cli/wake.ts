import { durationFlag } from '../durations.ts';
import { UserError } from '../errors.ts';
import { KubeApi } from '../kube/api.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import { type Woken, wake } from '../recovery/wake.ts';
import { printable } from '../text.ts';
import { type Format, print, printJson } from './output.ts';

interface WakeFlags extends ClusterOptions {
  dryRun?: boolean;
  flux?: boolean;
  perSecond: string;
  maxWait: string;
  output: Format;
}

/** With no config to go by: kube-system, calico-system, tigera-operator and the like. */
const SYSTEM_NAMESPACE = /^kube-|-system$|-operator$/;

function describe({ kind, namespace, name, webhook, timedOut, error }: Woken, dryRun: boolean | undefined): string {
  const what = `${kind} ${namespace}/${name}`;
  if (error) return `Could not wake ${what}: ${printable(error, 500)}`;
  const unnamed = timedOut ? 'its write ran out of time' : 'short of pods, with no cause on record';
  return `${dryRun ? 'Would wake' : 'Woke'} ${what} (${webhook ? `stopped by ${printable(webhook)}` : unnamed})`;
}

export async function run(options: WakeFlags): Promise<void> {
  const perSecond = Number(options.perSecond);
  if (!(perSecond > 0)) throw new UserError(`--per-second must be a positive number, not "${options.perSecond}"`);
  const maxWaitMs = durationFlag('--max-wait', options.maxWait);
  const { dryRun = false, flux = false } = options;
  const woken: Woken[] = [];
  await wake(await KubeApi.connect(options), {
    isSystem: (namespace) => SYSTEM_NAMESPACE.test(namespace),
    flux,
    perSecond,
    maxWaitMs,
    since: Number.POSITIVE_INFINITY,
    dryRun,
    waiting: (services) => {
      process.stderr.write(
        `${dryRun ? 'Would wait' : 'Waiting'} up to ${options.maxWait} for webhooks with no ready endpoint: ${services.join(', ')}\n`,
      );
    },
    woke: (each) => {
      woken.push(each);
      if (options.output === 'text') print(describe(each, dryRun));
    },
  });
  if (options.output === 'json') printJson({ dryRun, woken });
  else if (woken.length === 0) print('Nothing is stalled on a webhook.');
  process.exitCode = Number(woken.some(({ error }) => error));
}
