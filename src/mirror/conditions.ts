import type { Webhook } from '../kube/objects.ts';
import { CONDITION_NAME } from './names.ts';
import type { FullWebhook } from './source.ts';
import type { Entry } from './split.ts';

type Condition = NonNullable<Webhook['matchConditions']>[number];

/**
 * A source's condition that gives an error refuses the write under `Fail`, but a lifeline entry would skip the engine.
 * So the entry beside it gives that error too. A list is the one construct in CEL that no other operand can silence.
 */
function orErrorOf(conditions: readonly Condition[]): string {
  return `\n|| size([${conditions.map(({ expression }) => `(${expression}\n)`).join(', ')}]) < 0`;
}

/** The source's matchConditions, and the entry's own. */
export function conditionsFor({ condition, role }: Entry, source: FullWebhook): Condition[] {
  const { matchConditions = [], failurePolicy } = source;
  if (!condition) return matchConditions;
  const guards = role === 'ordinary' && failurePolicy === 'Fail' && matchConditions.length > 0;
  return [
    ...matchConditions,
    { name: CONDITION_NAME, expression: condition + (guards ? orErrorOf(matchConditions) : '') },
  ];
}

/** A webhook's matchConditions, for telling whether it is called. What is never true, and only passes on errors, is left out. */
export function decidingConditions({ matchConditions = [] }: Webhook): Condition[] {
  return matchConditions.map(({ name, expression }) => ({
    name,
    expression: name === CONDITION_NAME ? (expression.split('\n')[0] as string) : expression,
  }));
}
