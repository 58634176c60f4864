import { REPLACED_KEY } from '../engines/parking.ts';
import { type KubeObject, ownerOf } from '../objects/kinds.ts';
import type { WebhookConfiguration } from '../objects/webhooks.ts';

/** What keeps a tool from taking parking for drift. It turns nothing off, so it is safe in Git. */
export interface IgnoreRule {
  tool: string;
  /** The object of the tool's that it belongs in. */
  where: string;
  rule: object;
}

const EXPRESSIONS = '.webhooks[]?.objectSelector.matchExpressions';

function forArgo(object: KubeObject): object {
  const { name, namespace } = object.metadata;
  if (namespace)
    return { ignoreDifferences: [{ kind: 'ConfigMap', namespace, name, jsonPointers: ['/data/webhooks'] }] };
  const jqPathExpressions = [
    `${EXPRESSIONS}[]? | select(.key == "${REPLACED_KEY}")`,
    // What the first leaves of a list that held nothing else.
    `${EXPRESSIONS} | select(. == [])`,
  ];
  const group = 'admissionregistration.k8s.io';
  return { ignoreDifferences: [{ group, kind: '*WebhookConfiguration', name, jqPathExpressions }] };
}

/** For a webhook configuration, or an engine's ConfigMap. Undefined if no tool that corrects drift manages it. */
export function ignoreRuleFor(object: KubeObject): IgnoreRule | undefined {
  const { name, namespace, labels = {} } = object.metadata;
  const tool = ownerOf(object);
  if (tool === 'Argo CD') return { tool, where: 'Application', rule: { spec: forArgo(object) } };
  if (tool !== 'Flux') return undefined;
  // Flux's pointers have no wildcard.
  const selectors = ((object as WebhookConfiguration).webhooks ?? []).map((_, at) => `/webhooks/${at}/objectSelector`);
  const ignore = [
    namespace
      ? { paths: ['/data/webhooks'], target: { kind: 'ConfigMap', namespace, name } }
      : { paths: selectors, target: { kind: '.*WebhookConfiguration', name } },
  ];
  return labels['helm.toolkit.fluxcd.io/name']
    ? { tool, where: 'HelmRelease', rule: { spec: { driftDetection: { ignore } } } }
    : { tool, where: 'Kustomization', rule: { spec: { ignore } } };
}

/** In place, Flux compares a dry run, which the admission policy parks too. Argo CD by default does not. */
export function showsDrift({ tool }: IgnoreRule, inPlace: boolean): boolean {
  return !inPlace || tool === 'Argo CD';
}
