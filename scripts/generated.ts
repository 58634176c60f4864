import { execFileSync } from 'node:child_process';
import { ENGINE_KINDS, ENGINE_TYPES } from '../src/engines/kinds.ts';
import { parseManifests } from '../src/manifests/manifests.ts';
import { configJsonSchema } from './config-schema.ts';
import { dashboard } from './dashboard.ts';
import { valuesSchema } from './values-schema.ts';

export const CHART = 'deploy/helm/blackstart';

const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

function render(...flags: string[]): string {
  const args = ['template', 'blackstart', CHART, '--namespace=blackstart', '--no-hooks', '--kube-version=1.34.0'];
  return execFileSync('helm', [...args, ...flags], { encoding: 'utf8' });
}

/** What `init` tries against policy. */
function proxyPod(hostNetwork: boolean): unknown {
  const text = render(`--set=proxy.hostNetwork=${hostNetwork}`, '--show-only=templates/proxy.yaml');
  const deployment = parseManifests(text, CHART).find(({ object }) => object.kind === 'Deployment');
  return (deployment?.object.spec as { template: unknown } | undefined)?.template;
}

/** How to make each file, in order: the manifests are rendered from the chart's generated files. */
export const GENERATED: Record<string, () => string> = {
  'config.schema.json': () => json(configJsonSchema()),
  [`${CHART}/values.schema.json`]: () => json(valuesSchema()),
  [`${CHART}/engine-types.json`]: () =>
    json(Object.fromEntries(ENGINE_TYPES.map((type) => [type, ENGINE_KINDS[type].defaults]))),
  [`${CHART}/monitoring/dashboard.json`]: () => json(dashboard()),
  'deploy/manifests/blackstart.yaml': () =>
    `# Rendered from the chart's defaults by \`npm run generate\`.\n${render()}`,
  'deploy/manifests/in-place.yaml': () =>
    `# Rendered by \`npm run generate\`. Apply it too on Kubernetes 1.36 or newer.\n${render(
      '--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy',
      '--show-only=templates/in-place.yaml',
    )}`,
  'deploy/proxy-pods.json': () => json([false, true].map(proxyPod)),
};
