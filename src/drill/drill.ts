import { clean, cleanFinding, diagnose, type Report } from '../doctor/diagnose.ts';
import { hooksOf } from '../doctor/hooks.ts';
import { podTrial } from '../doctor/read/pod-trial.ts';
import { inParallel } from '../doctor/read/probes.ts';
import type { Snapshot } from '../doctor/snapshot.ts';
import type { KubeApi } from '../kube/api.ts';
import { bootPodFindings, tryBootPod } from './boot-pod.ts';
import { daySteps } from './day.ts';
import { eveningStep } from './evening.ts';
import { morningStarts, type Start } from './morning.ts';
import { type Step, statusOf, worstOf } from './step.ts';

/** Doctor's report, with only the findings of these steps. */
export interface Drill extends Report {
  result: 'passed' | 'failed' | 'undetermined';
  steps: Step[];
}

/** A denial blocks no later step: in a cold start the engine is not there to give it. */
async function tryPods(api: KubeApi, snapshot: Snapshot, starts: readonly Start[]): Promise<void> {
  const trial = await podTrial(api, snapshot);
  await inParallel(starts, async ({ step, workload }) => {
    if (!workload) return;
    const admission = await tryBootPod(api, trial, workload);
    const findings = bootPodFindings(step.title, workload, admission);
    step.dryRun = admission.detail ? { ...admission, detail: clean(admission.detail) } : admission;
    step.findings.push(...findings);
    step.status = worstOf([step.status, statusOf(findings)]);
  });
}

function resultOf(steps: readonly Step[], { restart }: Report): Drill['result'] {
  const worst = worstOf(steps.map(({ status }) => status));
  if (worst === 'failed') return 'failed';
  return worst === 'undetermined' || restart === 'undetermined' ? 'undetermined' : 'passed';
}

/** Without `api` the snapshot is of files, and no pod is tried. */
export async function drill(snapshot: Snapshot, api?: KubeApi): Promise<Drill> {
  const report = diagnose(snapshot);
  const day = daySteps(snapshot, report);
  const hooks = hooksOf(snapshot);
  const starts = snapshot.blind ? [] : morningStarts(snapshot, hooks);
  if (api && starts.length > 0) await tryPods(api, snapshot, starts);
  const all = [...day, ...(snapshot.blind ? [] : [eveningStep(snapshot, hooks)]), ...starts.map(({ step }) => step)];
  const steps = all.map((step) => ({ ...step, title: clean(step.title), findings: step.findings.map(cleanFinding) }));
  const untried = api ? [] : [{ what: 'the dry runs of pods', reason: 'they need a live cluster' }];
  return {
    result: resultOf(steps, report),
    ...report,
    findings: steps.flatMap(({ findings }) => findings),
    skipped: [...report.skipped, ...untried],
    steps,
  };
}
