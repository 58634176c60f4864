import type { Registry } from 'prom-client';
import { WAKE_KINDS } from '../recovery/wake.ts';
import { FailOpenCounter } from '../telemetry/fail-open-counter.ts';
import { counter } from '../telemetry/metrics.ts';

export type ControllerMetrics = ReturnType<typeof controllerMetrics>;

export function controllerMetrics(registry: Registry, tasks: readonly string[]) {
  const nudges = WAKE_KINDS.flatMap((kind) => ['woken', 'refused'].map((result) => ({ kind, result })));
  const [failures, runs] = ["Failed runs of the controller's tasks. Each is retried.", tasks.map((task) => ({ task }))];
  return {
    failOpens: new FailOpenCounter(registry),
    errors: counter(registry, 'blackstart_controller_errors_total', failures, runs),
    woken: counter(registry, 'blackstart_wake_total', 'Nudges given to stalled objects.', nudges),
  };
}
