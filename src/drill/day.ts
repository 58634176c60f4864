import type { Config } from '../config/config.ts';
import { namespaceWarnings } from '../config/warnings.ts';
import type { Report } from '../doctor/diagnose.ts';
import type { Finding } from '../doctor/finding.ts';
import type { Snapshot } from '../doctor/snapshot.ts';
import { type Step, statusOf } from './step.ts';

function typos({ namespaces }: Snapshot, config: Config): Finding[] {
  const existing = namespaces.map(({ metadata }) => metadata.name);
  const evidence = namespaceWarnings(config, existing);
  if (evidence.length === 0) return [];
  const summary = 'A rule names a namespace that does not exist';
  return [{ check: 'rule-namespace', severity: 'warning', summary, evidence, fix: 'Correct the rule, or remove it.' }];
}

/** What must hold while the cluster runs, or no rule can save the night. */
const BY_DAY = [
  'api-server',
  'unseen-webhooks',
  'timeouts',
  'conversion',
  'webhook-service',
  'webhook-ca',
  'slow-lease',
  'parking',
  'config',
];

export function daySteps(snapshot: Snapshot, { checked, findings: diagnosis }: Report): Step[] {
  const step = (title: string, findings: Finding[]): Step => ({
    phase: 'day',
    title,
    status: statusOf(findings),
    writes: [],
    findings,
  });
  const { blind, complete, config } = snapshot;
  const steps = checked
    .filter(({ check, result }) => BY_DAY.includes(check) && !(blind && result === 'passed'))
    .map(({ check, title }) =>
      step(
        title,
        diagnosis.filter((each) => each.check === check),
      ),
    );
  return config && complete.has('namespaces')
    ? [...steps, step("the rules' namespaces exist", typos(snapshot, config))]
    : steps;
}
