import { diagnose } from '../advice/doctor/diagnose.ts';
import { proxyPodReport } from '../advice/init/exemption.ts';
import { liveNotes } from '../advice/init/live.ts';
import { remainingFindings, shortfalls, warningsOn } from '../advice/init/notes.ts';
import { type Plan, planFor, proxyPodOf } from '../advice/init/plan.ts';
import { parseImage, valuesText } from '../advice/init/values.ts';
import { CHART_PATH } from '../chart/files.ts';
import { label } from '../config/values.ts';
import { UserError } from '../errors.ts';
import { failingOpen, hooksOf } from '../model/hooks.ts';
import type { Snapshot } from '../model/snapshot.ts';
import { installedIn } from '../plan/traces.ts';
import { clean, commandLine } from '../text.ts';
import { type ExaminationOptions, examine } from './examination.ts';

interface InitFlags extends ExaminationOptions {
  image?: string;
  releaseNamespace?: string;
  failClosed?: boolean;
}

const NOTHING_TO_DO =
  'No webhook here can deadlock a restart or hold up a drain, so this cluster does not need Blackstart. A new policy can change that: run `blackstart doctor` after each.';
const FAILS_OPEN =
  "A webhook on pods fails open, so after a restart tenants' pods can start without it. Pass --fail-closed to make them wait.";
const NO_VALUES = 'There are no values to print.';
const NOT_TRIED = "The proxy's pod was not tried against policy, which takes a live cluster.";
const NO_IMAGE =
  "No image is published, and the chart's default cannot be pulled. Build one and pass --image, or set image.repository.";

/** Standard output holds the values alone, so that it can be sent to a file. */
function say(...lines: string[]): void {
  process.stderr.write(`${lines.join('\n')}\n`);
}

function refuseBlindness(snapshot: Snapshot): void {
  if (!snapshot.blind) return;
  if (!snapshot.server)
    throw new UserError(
      'the input holds no webhook configuration. Kyverno and others register theirs at run time, so read the cluster or a dump of it.',
    );
  const why =
    snapshot.skipped.find(({ kind }) => kind === 'webhooks')?.reason ?? diagnose(snapshot).findings[0]?.summary;
  throw new UserError(clean(`could not read the webhooks of ${snapshot.server}: ${why}`));
}

/** Returns whether anything can still deadlock or hold a drain, or may. */
function sayWhatIsLeft(plan: Plan, snapshot: Snapshot): boolean {
  const remaining = remainingFindings(plan);
  const unread = snapshot.server ? snapshot.skipped.filter(({ kind }) => kind !== 'symptoms') : [];
  const lines = [
    ...unread.map(({ what, reason }) => `Skipped ${what}: ${reason}`),
    ...shortfalls(plan, remaining),
    ...warningsOn(plan, snapshot).map((line) => `Warning: ${line}`),
  ];
  for (const line of lines) say(clean(line));
  const risks = remaining.filter(({ check }) => check !== 'slow-lease');
  if (risks.some(({ severity }) => severity === 'error')) process.exitCode = 1;
  return risks.length > 0;
}

function nextStep(namespace: string, installed: boolean): string {
  const helm = commandLine(
    'helm',
    installed ? 'upgrade' : 'install',
    'blackstart',
    CHART_PATH,
    '--namespace',
    namespace,
  );
  return `Next: ${helm}${installed ? '' : ' --create-namespace'} --values values.yaml --wait`;
}

export async function run(options: InitFlags): Promise<void> {
  const image = options.image === undefined ? undefined : parseImage(options.image);
  const problem = label.optional().safeParse(options.releaseNamespace).error?.issues[0]?.message;
  if (problem) throw new UserError(`--release-namespace ${problem}`);
  await examine(options, async (snapshot, api) => {
    refuseBlindness(snapshot);
    const installed = installedIn(snapshot.configurations);
    const namespace = options.releaseNamespace ?? installed ?? 'blackstart';
    const plan = planFor(snapshot, namespace, options.failClosed);
    if (!options.failClosed && failingOpen(hooksOf(plan.after)).length > 0) say(FAILS_OPEN);
    if (plan.engines.length === 0) return say(sayWhatIsLeft(plan, snapshot) ? NO_VALUES : NOTHING_TO_DO);
    process.stdout.write(valuesText(plan, image));
    sayWhatIsLeft(plan, snapshot);
    if (!image) say(`Warning: ${NO_IMAGE}`);
    const pod = proxyPodOf(plan, options.image);
    say(
      ...(api
        ? [...(await proxyPodReport(api, snapshot, namespace, pod)), ...(await liveNotes(api, snapshot, plan))]
        : [NOT_TRIED]),
    );
    say(nextStep(namespace, installed !== undefined));
  });
}
