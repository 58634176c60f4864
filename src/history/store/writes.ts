import { groupBy, partitioned } from '../../collections.ts';
import { IGNORE_RULE } from '../../verdict/decide.ts';
import { type Admission, joined, lastTimeOf } from './admission.ts';

/** The reviews of one write follow each other within this time, unless a webhook between them is slow. */
const SAME_WRITE_MS = 2000;

const firstOf = ({ at }: Admission): number => Date.parse(at);
const lastOf = (line: Admission): number => Date.parse(lastTimeOf(line));

function meet(one: Admission, other: Admission): boolean {
  return firstOf(one) - SAME_WRITE_MS <= lastOf(other) && firstOf(other) <= lastOf(one) + SAME_WRITE_MS;
}

const sortOf = ({ engine, user, operation, resource, namespace }: Admission): string =>
  JSON.stringify([engine, user, operation, resource, namespace]);

/** Two webhooks can admit one write under different rules, and two replicas for different reasons. Oldest first. */
function acrossRules(ofOneObject: readonly Admission[]): Admission[] {
  const lines: Admission[] = [];
  for (const next of ofOneObject) {
    const last = lines.at(-1);
    const ids = Object.keys(next.byWebhook ?? {});
    // One webhook that is met twice means two writes, and each keeps its own rule.
    if (!last || !meet(last, next) || ids.every((id) => last.byWebhook?.[id])) lines.push(next);
    else lines[lines.length - 1] = last.rule === IGNORE_RULE ? joined(next, last) : joined(last, next);
  }
  return lines;
}

function counted(line: Admission): Admission {
  // The API server calls a webhook twice for a pod's deletion, and can do so for a create that another webhook has changed.
  const isOne =
    line.name && ['CREATE', 'DELETE'].includes(line.operation) && lastOf(line) - firstOf(line) < SAME_WRITE_MS;
  const count = isOne ? 1 : Math.max(...Object.values(line.byWebhook ?? {}), 1);
  return { ...line, count, lastAt: count > 1 ? line.lastAt : undefined };
}

/** A generated name is made after the mutating webhooks and before the validating ones, so such a create has two lines. */
function withoutNamelessTwins(ofOneSort: readonly Admission[]): Admission[] {
  const [named, nameless] = partitioned(ofOneSort, ({ name, operation }) => name || operation !== 'CREATE');
  const unnamed = nameless.map((line) => {
    const ids = Object.keys(line.byWebhook ?? {});
    const twins = named.filter((each) => meet(each, line) && !ids.some((id) => each.byWebhook?.[id]));
    return { ...line, count: line.count - twins.length };
  });
  return [...named, ...unnamed.filter(({ count }) => count > 0)];
}

/** The same lines, counting writes where they count reviews. A line that does not name its webhooks stays as it is. */
export function asWrites(admissions: readonly Admission[]): Admission[] {
  const oldestFirst = (lines: readonly Admission[]): Admission[] => lines.toSorted((a, b) => firstOf(a) - firstOf(b));
  const [told, untold] = partitioned(oldestFirst(admissions), ({ byWebhook }) => byWebhook);
  const writes = [...groupBy(told, sortOf).values()].flatMap((lines) =>
    withoutNamelessTwins([...groupBy(lines, ({ name }) => name).values()].flatMap(acrossRules).map(counted)),
  );
  return oldestFirst([...untold, ...writes]);
}
