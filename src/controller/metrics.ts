import { Counter, type Registry } from 'prom-client';

export class ControllerMetrics {
  readonly errors: Counter<'task'>;
  readonly woken: Counter<'kind' | 'result'>;

  constructor(registry: Registry, tasks: readonly string[], kinds: readonly string[]) {
    const registers = [registry];
    this.errors = new Counter({
      name: 'blackstart_controller_errors_total',
      help: "Failed runs of the controller's tasks. Each is retried.",
      labelNames: ['task'],
      registers,
    });
    this.woken = new Counter({
      name: 'blackstart_wake_total',
      help: 'Nudges given to stalled objects.',
      labelNames: ['kind', 'result'],
      registers,
    });
    for (const task of tasks) this.errors.inc({ task }, 0);
    for (const kind of kinds) for (const result of ['woken', 'refused']) this.woken.inc({ kind, result }, 0);
  }
}
