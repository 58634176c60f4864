import { parseConfig } from '../../config/load.ts';
import { UserError } from '../../errors.ts';
import { CONFIG_KEY, CONFIG_MAP } from '../../kube/records.ts';
import { mirrorsIn } from '../../mirror/source.ts';
import type { Snapshot } from '../snapshot.ts';

/** Where the mirrors say that Blackstart runs. Undefined if there are none. */
export function installedIn({ configurations }: Snapshot): string | undefined {
  const mirrors = mirrorsIn(configurations);
  if (mirrors.length === 0) return undefined;
  const services = mirrors.flatMap(({ object }) => object.webhooks?.[0]?.clientConfig.service ?? []);
  return services[0]?.namespace ?? 'blackstart';
}

export function useInstalledConfig(snapshot: Snapshot, namespace: string, text: string): void {
  try {
    snapshot.config = parseConfig(text, `${namespace}/${CONFIG_MAP.config}/${CONFIG_KEY}`);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    snapshot.configProblem = error.message;
  }
}
