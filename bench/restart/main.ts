// One variant's cluster. It prints a line when it is installed, and then one of JSON for each command that it reads.
import { createInterface } from 'node:readline';
import { scaleToZero } from '../../test/cluster/support/nodes.ts';
import { withCluster } from '../support/cluster.ts';
import { checkDay, checkNight, clusterOptions, install } from './install.ts';
import { type Boot, type Morning, timeMorning } from './morning.ts';
import { TENANTS_LIMIT_SECONDS, type Variant } from './variants.ts';

export interface Replies {
  /** Cuts the node's power. */
  evening: null;
  /** Waits until the cluster has come to rest. */
  night: null;
  morning: Boot;
  /** Waits for the tenants of the last morning. */
  tenants: Awaited<Morning['tenants']>;
  /** Checks that policy is back. */
  day: null;
}

const variant: Variant = JSON.parse(process.argv[2] as string);

await withCluster(clusterOptions(variant), async (cluster) => {
  await install(cluster, variant);
  let night: Promise<void> | undefined;
  let morning: Morning | undefined;
  const commands: Record<keyof Replies, () => unknown> = {
    async evening() {
      await scaleToZero(cluster, { deadAddresses: variant.dialling === 'dropped' ? 'drop' : 'refuse' });
      night = checkNight(cluster, variant);
    },
    night: () => night,
    async morning() {
      morning = await timeMorning(cluster, TENANTS_LIMIT_SECONDS);
      // Nobody asks for the tenants of every morning, and their watch ends with the cluster.
      morning.tenants.catch(() => undefined);
      return morning.boot;
    },
    tenants: () => morning?.tenants,
    day: () => checkDay(cluster, variant),
  };
  console.log(JSON.stringify(process.versions.node));
  for await (const command of createInterface({ input: process.stdin }))
    console.log(JSON.stringify((await commands[command as keyof Replies]()) ?? null));
  await night;
});
