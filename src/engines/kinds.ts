import type { WebhookConfiguration } from '../objects/webhooks.ts';
import { WEBHOOK_KINDS } from '../wire/route.ts';
import { gatekeeper } from './gatekeeper.ts';
import { kyverno } from './kyverno.ts';
import type { EngineKind, EngineSettings } from './types.ts';

export type EngineType = EngineSettings['type'];

export const ENGINE_KINDS: Record<EngineType, EngineKind> = {
  generic: { defaults: { validating: [], mutating: [], exceptWebhooks: [], apiGroups: [] } },
  kyverno,
  gatekeeper,
};
export const ENGINE_TYPES = Object.keys(ENGINE_KINDS) as [EngineType, ...EngineType[]];

/** The type whose chart installs a configuration of this name. */
export function typeOfSource(name: string): EngineType | undefined {
  return ENGINE_TYPES.find((type) => WEBHOOK_KINDS.some((kind) => ENGINE_KINDS[type].defaults[kind].includes(name)));
}

export function typeOfConfiguration(object: WebhookConfiguration): EngineType {
  return (
    ENGINE_TYPES.find((type) => ENGINE_KINDS[type].owns?.(object)) ?? typeOfSource(object.metadata.name) ?? 'generic'
  );
}

// Any kind's paths count, since an engine of the type `generic` may be one of them.

export function actsOnDryRuns(path: string): boolean {
  return ENGINE_TYPES.some((type) => ENGINE_KINDS[type].paths?.acting?.test(path));
}

export function generatesOrMutates(path: string): boolean {
  return actsOnDryRuns(path) || ENGINE_TYPES.some((type) => ENGINE_KINDS[type].paths?.mutating.test(path));
}
