import { knownEngines } from '../advice/pod-trial.ts';
import { entriesFor, planRescue, type RescuePlan } from '../advice/rescue/plan.ts';
import { ENGINE_KINDS } from '../engines/kinds.ts';
import { orUserError, UserError } from '../errors.ts';
import { inferredIn } from '../history/report/inferred.ts';
import type { Line } from '../history/report/line.ts';
import type { KubeApi } from '../kube/api.ts';
import { unlessStatus } from '../kube/errors.ts';
import { distinctServers } from '../model/servers.ts';
import type { FoundMirror } from '../plan/source.ts';
import { installedIn } from '../plan/traces.ts';
import type { SweepFinding } from '../recovery/findings.ts';
import { sweep } from '../recovery/sweep.ts';
import { dryRunTrial } from '../recovery/trial.ts';
import { type Woken, wake } from '../recovery/wake.ts';
import { waitWhile } from '../retry.ts';
import { capitalised, present } from '../text.ts';
import { LIVE_ENTRIES_LINGER_MS } from '../verdict/mode.ts';
import { type RescueOptions, serverCheck } from './rescue.ts';

/** As the controller's defaults. */
const WAKE = { perSecond: 20, maxWaitMs: 120_000 };

/** After a rescue. Tenants wait until each engine enforces, and for the other webhooks that their pods meet. */
export async function wakeTenants(api: KubeApi, { snapshot }: RescuePlan, say: RescueOptions['say']): Promise<Woken[]> {
  for (const engine of knownEngines(snapshot)) {
    const doubt = async (): Promise<string | undefined> => {
      const asking = ENGINE_KINDS[engine.type].whyNotEnforcing?.(api, engine);
      const why = asking && (await unlessStatus(asking, 403));
      if (why) say(`Waiting: ${why}.`);
      return why;
    };
    await waitWhile(doubt, WAKE.maxWaitMs, 1000);
  }
  const woken: Woken[] = [];
  await wake(api, {
    ...WAKE,
    isSystem: (namespace) => namespace === 'kube-system',
    flux: snapshot.kustomizations.length > 0,
    since: Number.POSITIVE_INFINITY,
    waiting: (services) => say(`Tenants wait for webhooks with no ready endpoint: ${services.join(', ')}.`),
    woke: (each) => void woken.push(each),
  });
  return woken;
}

export interface Unchecked {
  /** The writes that may have been admitted unchecked, going by the objects that exist now. */
  admissions: Line[];
  /** Undefined if the pods among them could not be checked. */
  findings?: SweepFinding[];
  /** What is not known. */
  notes: string[];
}

/** What a rescue has let in between these times of the API server's, and which of those pods break policy. */
export async function uncheckedBy(api: KubeApi, own: RescuePlan, since: number, ended: number): Promise<Unchecked> {
  const isResumed = own.snapshot.configurations.rescued.length > 0;
  // An earlier rescue may have opened a start that this one had no reason to.
  const plan = isResumed ? planRescue(own.snapshot, true) : own;
  const { snapshot, rules, hooks, stuck } = plan;
  const entries = [...entriesFor(plan, snapshot.configurations, () => true, since).values()].flat();
  const webhooks = entries.filter(({ name }) => name.startsWith('lifeline.'));
  const mirrors: FoundMirror[] = [
    { kind: 'validating', engine: 'rescue', object: { metadata: { name: '' }, webhooks } },
  ];
  const config = { rules, engines: knownEngines(snapshot), namespace: '', mirrors: { strict: false } };
  const [from, until] = [since, ended + LIVE_ENTRIES_LINGER_MS];
  const windows = [{ kind: 'rescue', from, to: until }];
  const inferred = await inferredIn(api, {
    config,
    mirrors,
    allowances: [],
    filter: { since: 0 },
    windows,
    isExplained: () => false,
  });

  const whyDown = await serverCheck(api, plan);
  const outage = async (): Promise<string | undefined> => {
    for (const server of distinctServers(hooks, snapshot))
      if (await whyDown(server)) return `${server.address} is down`;
    return undefined;
  };
  const swept = async (): Promise<SweepFinding[]> => {
    const configurations = await api.configurations();
    const trial = dryRunTrial(api, configurations);
    const findings: SweepFinding[] = [];
    for await (const each of sweep(api, { config, configurations, mirrors, from, until, trial, outage }))
      findings.push(each);
    return findings;
  };
  const findings =
    inferred.lines.some(({ resource }) => resource === 'pods') || inferred.notes.length > 0
      ? await orUserError(swept())
      : [];
  const notes = present(
    findings instanceof UserError && `${capitalised(findings.message)}.`,
    (isResumed || stuck.drain.length > 0) &&
      "A drain's evictions, and its deletions and updates of pods, are not listed.",
    "Writes are told from the objects' metadata. Deletions, repeats and who wrote are only in the API server's audit log.",
    installedIn(snapshot.configurations) && "`blackstart report --all` lists what Blackstart's own rules admitted.",
    inferred.notes,
  );
  return { admissions: inferred.lines, findings: findings instanceof UserError ? undefined : findings, notes };
}
