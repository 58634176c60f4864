import type { Finding } from '../finding.ts';
import type { Snapshot } from '../snapshot.ts';

export function installedConfig({ configProblem }: Snapshot): Finding[] {
  if (!configProblem) return [];
  return [
    {
      check: 'config',
      severity: 'error',
      summary: "Blackstart's config is invalid, so the proxy will not start again",
      evidence: [configProblem, 'Running replicas keep the last good config, and lose it when they restart.'],
      fix: 'Correct it, and confirm with `blackstart check --skip-files`.',
    },
  ];
}
