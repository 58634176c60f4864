import { type Config, ownRules } from '../config/config.ts';
import { type Kept, loadKept, warn } from '../config/load.ts';
import { settingsOf } from '../config/settings.ts';
import { ruleWarnings } from '../config/warnings.ts';
import { UserError } from '../errors.ts';
import { KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import { readManifestFile } from '../kube/manifests.ts';
import { strandedBy } from '../mirror/stranded.ts';
import { installedIn } from '../mirror/traces.ts';
import { count, print } from './output.ts';

interface Options extends ClusterOptions {
  config: string;
  skipFiles?: boolean;
  cluster?: boolean;
  filename?: string;
}

const FORM_WORDS = {
  values: "the chart's values",
  ConfigMap: 'a ConfigMap',
  HelmRelease: 'a HelmRelease',
  Application: 'an Application',
};

/** Gives the config as it was checked: in the mirrors' namespace, if the file names none. */
async function checkAgainstCluster({ config, form, namespaceAssumed }: Kept, options: Options): Promise<Config> {
  const manifests = options.filename === undefined ? undefined : await readManifestFile(options.filename);
  // The address at which a pod reaches the API server may be something else from here.
  const apiServer = form === 'bare' ? config.kubernetes.apiServer : undefined;
  const api = await KubeApi.connect({ apiServer, ...options });
  const configurations = await Configurations.read(api);
  const checked = { ...config, namespace: (namespaceAssumed && installedIn(configurations)) || config.namespace };
  const [first] = strandedBy(checked, configurations);
  // Helm would answer every later upgrade with "another operation is in progress".
  const pending = 'A refused `helm rollback` stays pending until you roll back to the revision that is deployed.';
  if (first) throw new UserError(`${first} ${pending}`);
  if (manifests) {
    const { checkUpgrade } = await import('../init/upgrade.ts');
    for (const doubt of await checkUpgrade(api, configurations, checked, manifests)) warn(doubt);
  }
  return checked;
}

export async function run(options: Options): Promise<void> {
  if (options.filename !== undefined && !options.cluster) throw new UserError('--filename goes with --cluster');
  const kept = await loadKept(options.config);
  const { config, form, place } = kept;
  if (form === 'bare' && !options.skipFiles) settingsOf(config);
  const { namespace } = options.cluster ? await checkAgainstCluster(kept, options) : config;
  const own = ownRules(config);
  for (const [index, rule] of own.entries())
    for (const warning of ruleWarnings({ ...config, rules: [rule] }))
      warn(`${place.get('rules', index).at}: ${warning}`);
  const presets = config.presets.join(', ') || 'none';
  print(
    `The config is valid: ${count(config.engines.length, 'engine')}, ${count(own.length, 'rule')}, presets: ${presets}.`,
  );
  if (form !== 'bare') {
    const home = `${kept.namespaceAssumed ? 'assuming' : 'for'} the namespace ${namespace}`;
    print(`Note: read from ${FORM_WORDS[form]}, ${home}. The files that it names are in the pod, and were not opened.`);
  }
  if (!config.tls && !options.skipFiles) print('Note: it has no tls section, which serve needs.');
  if (!config.presets.includes('core')) print('Note: without the core preset, a cold start can still deadlock.');
}
