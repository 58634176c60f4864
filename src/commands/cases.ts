import { dirname, isAbsolute, join } from 'node:path';
import { z } from 'zod';
import { nameOf, readArgument } from '../config/files.ts';
import { choice, label, list, operation, resource, section, text } from '../config/values.ts';
import { type Place, YamlText } from '../config/yaml.ts';
import { UserError } from '../errors.ts';
import { DIRECT_STATES, type Explanation } from '../verdict/explain.ts';

const VERDICTS = ['passed', 'failed_open', 'failed_closed'] as const satisfies Explanation['verdict'][];
const STATES = DIRECT_STATES.map(({ state }) => state);

const NO_EXPECTATION = `this case expects nothing. Give it a verdict for some of ${STATES.join(', ')}, as in "expect: { cold: failed_closed }".`;

/** Paths in `file` start from its folder. */
function schemaFor(file: string) {
  const path = text.transform((each) => (isAbsolute(each) ? each : join(dirname(file), each)));
  const paths = list(path, 1).optional();
  const request = section({
    file: path.optional(),
    resource: resource.optional(),
    // Empty for a cluster-scoped resource whose scope is not known.
    namespace: z
      .string()
      .refine(
        (name) => name === '' || label.safeParse(name).success,
        'must be the name of one namespace, in lower case',
      )
      .optional(),
    name: z.string().optional(),
    operation: operation.optional(),
    user: z.string().optional(),
    group: list(text).optional(),
  }).refine((each) => each.file || each.resource, 'needs a resource, or a file with a review or manifests');
  const expect = section(Object.fromEntries(STATES.map((state) => [state, choice('verdict', VERDICTS).optional()])));
  const each = section({
    name: text,
    request,
    expect: expect.nullish().transform((verdicts) => verdicts ?? {}),
    rule: text.optional(),
    engine: text.optional(),
    sources: paths,
  });
  const cases = z.array(each).min(1, 'there are no cases. Add one.');
  return { cases, whole: section({ config: path.optional(), sources: paths, cases }) };
}

type Written = z.output<ReturnType<typeof schemaFor>['whole']>;
export type Case = Written['cases'][number] & { place: Place };
export type Suite = Omit<Written, 'cases'> & { cases: Case[]; place: Place };

/** Each of these would pass while it tests less than it seems to, or be reported under another's name. */
function refuseIdle(cases: readonly Case[]): void {
  const seen = new Map<string, Place>();
  for (const { name, expect, rule, place } of cases) {
    const first = seen.get(name);
    if (first) place.get('name').fail(`duplicate name "${name}", also at ${first.at}. Rename or remove one.`);
    seen.set(name, place.get('name'));
    const verdicts = Object.values(expect);
    if (verdicts.length === 0) place.get('expect').fail(NO_EXPECTATION);
    if (rule && !verdicts.includes('failed_open'))
      place
        .get('rule')
        .fail(`no state expects failed_open, so rule "${rule}" would admit nothing. Add one, or remove rule.`);
  }
}

/** A file is a list of cases, or has one under `cases`. */
export async function readCases(file: string): Promise<Suite> {
  const place = new YamlText(await readArgument(file, 'the cases file'), nameOf(file)).only('A cases file');
  if (!place) throw new UserError(`${nameOf(file)}:1: this file is empty. It needs a list of cases under "cases".`);
  const schema = schemaFor(file);
  const isList = Array.isArray(place.value);
  const written = isList ? { cases: place.parse(schema.cases) } : place.parse(schema.whole);
  const listed = isList ? place : place.get('cases');
  const cases = written.cases.map((each, index) => ({ ...each, place: listed.get(index) }));
  refuseIdle(cases);
  return { ...written, cases, place };
}
