import type { KubeApi } from '../kube/api.ts';
import type { ServiceName } from '../objects/endpoints.ts';
import type { KubeObject } from '../objects/kinds.ts';
import type { Selector, Webhook, WebhookConfiguration } from '../objects/webhooks.ts';
import type { WebhookKind } from '../wire/route.ts';
import type { Manifest, ObjectKind } from '../wire/synthetic.ts';
import type { Selectors } from './parking.ts';

export type ServiceRef = ServiceName & { port: number };

/** An object that a working engine must deny. */
export interface Canary {
  object: Manifest;
  resource?: string;
  path?: string;
  messageContains?: string;
  maxWait: number;
}

/** As much of an engine's config as its kind and its prober read. */
export interface EngineSettings {
  name: string;
  type: 'generic' | 'kyverno' | 'gatekeeper';
  /** Where it runs, if that is known. */
  namespace?: string;
  service?: ServiceRef;
  deployment?: string;
  settingsConfigMap?: string;
  probePath?: string;
  canary?: Canary;
}

/** Something of an engine's that must change. */
export interface Setting {
  what: string;
  /** The tool that would undo the write. */
  owner?: string;
  /** The same change as Helm values, or as a patch where no chart is known. */
  values: object;
  /** Applies the values, where Helm alone manages a chart that is known. */
  command?: string;
}

/** An object through which an engine's webhooks are parked: a configuration, or the engine's own settings. */
export interface ParkingPlace extends Pick<Setting, 'what' | 'command'> {
  collection: string;
  object: KubeObject;
  /** Those that parking changes. */
  selectors: Selectors[];
  withParking(parked: boolean): KubeObject;
  /** The values that take parking out of the engine's release. */
  values: object;
}

/** Why parking an engine now would turn something off. With no `cure`, that is passing. */
export interface ParkingHazard {
  cause: string;
  cure?: Setting & { heading: string };
}

/** Lines of text, commands to run, and Helm values. */
export type Advice = (string | { command: string } | { values: object })[];

type Asks<Result, More extends unknown[] = []> = (
  api: KubeApi,
  engine: EngineSettings,
  ...more: More
) => Promise<Result>;

/** All that is particular to one kind of engine. */
export interface EngineKind {
  /** What its own Helm chart installs by default. */
  defaults: Pick<EngineSettings, 'deployment' | 'probePath'> &
    Record<WebhookKind | 'exceptWebhooks' | 'apiGroups', string[]> & { service?: ServiceName };
  /** Tells its webhooks by their names alone, once they have gone. */
  webhookNames?: RegExp;
  /** Tells its configurations where their names do not. */
  owns?(configuration: WebhookConfiguration): boolean;
  /** Set if it undoes edits to its configurations: when it writes them, and what to edit in their place. */
  rewrites?: { when: string; instead: string };
  /** Whether it deletes its configurations when it is scaled to zero. */
  deletesAtZero?: boolean;
  /** A kind that it takes at any path, and a user, for which it evaluates nothing. */
  probe?: { kind: ObjectKind; user?(engine: EngineSettings): string };
  /** Where it generates or mutates, and where it may do so even on a dry run. */
  paths?: { mutating: RegExp; acting?: RegExp };
  /** The ConfigMap through which it parks all of its default sources at once. */
  settings?: {
    nameOf(engine: Pick<EngineSettings, 'settingsConfigMap'>): string;
    /** For a release that has this Service. Undefined if it has the default name. */
    nameBeside(service: string): string | undefined;
    findParked(api: KubeApi, namespace: string): Promise<string | undefined>;
    inUse: Asks<boolean>;
    /** Undefined if the ConfigMap does not exist. */
    place: Asks<ParkingPlace | undefined>;
  };
  /** The values that give its chart's webhooks of one kind this selector. */
  selectorValues?(kind: WebhookKind, selector: Selector): object;
  parkingHazard?: Asks<ParkingHazard | undefined, [webhooks: readonly Webhook[]]>;
  /** Why it may not be enforcing yet, though it answers. */
  whyNotEnforcing?: Asks<string | undefined>;
  /** Why a dry run to one of its `acting` paths could change the cluster. */
  dryRunHazard?: Asks<string | undefined, [path: string, otherWayOut: string]>;
  /** How to exempt a namespace from its policies. Undefined if it is exempt already. */
  exemption?: Asks<Advice | undefined, [namespace: string]>;
}
