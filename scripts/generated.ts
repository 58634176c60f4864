import { execFileSync } from 'node:child_process';
import { ENGINE_DEFAULTS } from '../src/config/engine-types.ts';
import { configJsonSchema } from '../src/config/json-schema.ts';
import { dashboard } from './dashboard.ts';
import { valuesSchema } from './values-schema.ts';

export const CHART = 'deploy/helm/blackstart';

const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

function manifests(): string {
  const args = ['template', 'blackstart', CHART, '--namespace=blackstart', '--no-hooks', '--kube-version=1.34.0'];
  return `# Rendered from the chart's defaults by \`npm run generate\`.\n${execFileSync('helm', args, { encoding: 'utf8' })}`;
}

/** How to make each file, in order: the manifests are rendered from the chart's generated files. */
export const GENERATED: Record<string, () => string> = {
  'config.schema.json': () => json(configJsonSchema()),
  [`${CHART}/values.schema.json`]: () => json(valuesSchema()),
  [`${CHART}/engine-types.json`]: () => json(ENGINE_DEFAULTS),
  [`${CHART}/monitoring/dashboard.json`]: () => json(dashboard()),
  'deploy/manifests/blackstart.yaml': manifests,
};
