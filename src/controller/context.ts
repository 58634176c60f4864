import type { Config } from '../config/config.ts';
import type { KubeApi } from '../kube/api.ts';
import type { Logger } from '../telemetry/log.ts';
import type { ControllerMetrics } from './metrics.ts';
import type { ReplicaProbe } from './replica-probe.ts';
import type { View } from './view.ts';

/** What each of the leader's tasks works with. */
export interface Context {
  /** Makes no call once this replica has stopped leading. */
  api: KubeApi;
  config: Config;
  configDigest?: string;
  view: View;
  replicas: ReplicaProbe;
  log: Logger;
  metrics: ControllerMetrics;
  /** Aborted when this replica stops leading. */
  signal: AbortSignal;
}
