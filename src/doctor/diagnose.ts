import { printable } from '../text.ts';
import { type Checked, checklist } from './checklist.ts';
import { apiServer } from './checks/api-server.ts';
import { clusterIp } from './checks/cluster-ip.ts';
import { discovery } from './checks/discovery.ts';
import { drain } from './checks/drain.ts';
import { flux } from './checks/flux.ts';
import { installedConfig } from './checks/installed-config.ts';
import { kopsDns } from './checks/kops-dns.ts';
import { mirrors } from './checks/mirrors.ts';
import { parking } from './checks/parking.ts';
import { restart } from './checks/restart.ts';
import { slowLease } from './checks/slow-lease.ts';
import { stalledWorkloads } from './checks/stalled-workloads.ts';
import { unseenWebhooks } from './checks/unseen-webhooks.ts';
import { versionSkew } from './checks/version-skew.ts';
import { webhookCa } from './checks/webhook-ca.ts';
import { webhookService } from './checks/webhook-service.ts';
import { type Finding, SEVERITIES, type Skipped } from './finding.ts';
import { type Hook, hooksOf } from './hooks.ts';
import type { Snapshot } from './snapshot.ts';
import { type Refusals, refusalsOf } from './workloads.ts';

type Check = (snapshot: Snapshot, hooks: readonly Hook[], refusals: Refusals) => Finding[];

/** Within one severity, causes come before their symptoms. */
const CHECKS: Check[] = [
  apiServer,
  parking,
  unseenWebhooks,
  restart,
  installedConfig,
  mirrors,
  slowLease,
  webhookService,
  webhookCa,
  stalledWorkloads,
  clusterIp,
  kopsDns,
  discovery,
  flux,
  versionSkew,
  drain,
];

/** Those that decide whether a restart is safe. */
export const RESTART_CHECKS = ['deadlock', 'timeouts', 'conversion', 'unseen-webhooks'];

export interface Report {
  /** Whether the cluster would survive a restart. */
  restart: 'safe' | 'deadlock' | 'undetermined';
  findings: Finding[];
  checked: Checked[];
  skipped: Skipped[];
  examined: { webhooks: number; nodes: number; pods: number };
}

/** Nearly every line quotes the cluster, where a tenant can write what it likes. */
export function clean(text: string, longest = 2000): string {
  return printable(text.replace(/\s+/g, ' ').trim(), longest);
}

/** Advice is pasted, so it must not be cut short. */
const LONGEST_FIX = 20_000;

export function cleanFinding(finding: Finding): Finding {
  const { summary, evidence, fix } = finding;
  return {
    ...finding,
    summary: clean(summary),
    evidence: evidence.map((line) => clean(line)),
    fix: clean(fix, LONGEST_FIX),
  };
}

function restartVerdict(findings: readonly Finding[], { blind }: Snapshot): Report['restart'] {
  const cycles = findings.filter(({ check }) => RESTART_CHECKS.includes(check));
  if (cycles.some(({ severity }) => severity === 'error')) return 'deadlock';
  return cycles.length > 0 || blind ? 'undetermined' : 'safe';
}

export function diagnose(snapshot: Snapshot): Report {
  const hooks = hooksOf(snapshot);
  const refusals = refusalsOf(snapshot);
  const findings = CHECKS.flatMap((check) => check(snapshot, hooks, refusals))
    .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity))
    .map(cleanFinding);
  return {
    restart: restartVerdict(findings, snapshot),
    findings,
    checked: checklist(findings, snapshot, hooks),
    skipped: snapshot.skipped.map(({ what, reason }) => ({ what: clean(what), reason: clean(reason) })),
    examined: { webhooks: hooks.length, nodes: snapshot.nodes.length, pods: snapshot.pods.length },
  };
}
