import { dirname, isAbsolute, join } from 'node:path';
import * as z from 'zod';
import { type Config, engineNamed } from '../../config/config.ts';
import { choice, label, list, operation, resource, section, text } from '../../config/values.ts';
import { orUserError, UserError } from '../../errors.ts';
import { nameOf, readArgument } from '../../manifests/files.ts';
import { onlyDocument, type Place, placesIn } from '../../manifests/place.ts';
import type { Pair } from '../../plan/source.ts';
import { readSources } from '../sources.ts';
import { directStates, type Explained, type Explanation, explainAll, STATES } from './explain.ts';
import { readRequests } from './requests.ts';

const VERDICTS = ['passed', 'failed_open', 'failed_closed'] as const satisfies Explanation['verdict'][];

const NO_EXPECTATION = `this case expects nothing. Give it a verdict for some of ${STATES.join(', ')}, as in "expect: { cold: failed_closed }".`;

const isNamespace = (name: string): boolean => name === '' || label.safeParse(name).success;

/** Paths in `file` start from its folder. */
function schemaFor(file: string) {
  const path = text.transform((each) => (isAbsolute(each) ? each : join(dirname(file), each)));
  const paths = list(path, 1).optional();
  const request = section({
    file: path.optional(),
    resource: resource.optional(),
    // Empty for a cluster-scoped resource whose scope is not known.
    namespace: z.string().refine(isNamespace, 'must be the name of one namespace, in lower case').optional(),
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

type CasesFile = z.output<ReturnType<typeof schemaFor>['whole']>;
export type TestCase = CasesFile['cases'][number] & { place: Place };
export type Suite = Omit<CasesFile, 'cases'> & { cases: TestCase[]; place: Place };

/** Each of these would pass while it tests less than it seems to, or be reported under another's name. */
function refuseIdle(cases: readonly TestCase[]): void {
  const seen = new Map<string, Place>();
  for (const { name, expect, rule, place } of cases) {
    const first = seen.get(name);
    if (first) place.get('name').fail(`duplicate name "${name}", also at ${first.at}. Rename or remove one.`);
    seen.set(name, place.get('name'));
    const verdicts = Object.values(expect);
    if (verdicts.length === 0) place.get('expect').fail(NO_EXPECTATION);
    const idle = `no state expects failed_open, so rule "${rule}" would admit nothing. Add one, or remove rule.`;
    if (rule && !verdicts.includes('failed_open')) place.get('rule').fail(idle);
  }
}

/** A file is a list of cases, or has one under `cases`. */
export async function readCases(file: string): Promise<Suite> {
  const documents = placesIn(await readArgument(file, 'the cases file'), nameOf(file), 'yaml-1.2');
  const place = onlyDocument(documents, 'A cases file');
  if (!place) throw new UserError(`${nameOf(file)}:1: this file is empty. It needs a list of cases under "cases".`);
  const schema = schemaFor(file);
  const isList = Array.isArray(place.value);
  const written = isList ? { cases: place.parse(schema.cases) } : place.parse(schema.whole);
  const listed = isList ? place : place.get('cases');
  const cases = written.cases.map((each, index) => ({ ...each, place: listed.get(index) }));
  refuseIdle(cases);
  return { ...written, cases, place };
}

export type Expectation = Pick<Explanation, 'verdict' | 'rule'>;

export interface Difference extends Omit<Explained, 'states'> {
  /** `file:line` of the expectation. */
  at: string;
  state: Explanation['state'];
  expected: Expectation;
  got: Expectation;
  /** Under the route `either`, what it gets if it goes straight to the engine. */
  gotIfDirect?: Expectation;
}

export interface CaseReport {
  name: string;
  at: string;
  passed: boolean;
  differences: Difference[];
}

export interface Inputs {
  /** These two replace what the file names. */
  config?: string;
  sources?: string[];
  load(file: string): Promise<Config>;
}

/** Puts the line that names a file or an engine before whatever is wrong with it. */
async function namedAt<Value>(place: Place, read: () => Value | Promise<Value>): Promise<Value> {
  const value = await orUserError(Promise.resolve().then(read));
  return value instanceof UserError ? place.fail(value.message) : value;
}

function meets(got: Expectation, { verdict, rule }: Expectation): boolean {
  return got.verdict === verdict && (rule === undefined || got.rule === rule);
}

/** Where the route is not known, an expectation must hold on both. */
function differencesOf({ expect, rule, place }: TestCase, { states, ...result }: Explained): Difference[] {
  const ifDirect = result.route === 'either' ? directStates(result.request) : [];
  return states.flatMap(({ state, verdict, rule: admittedBy }) => {
    const wanted = expect[state];
    if (!wanted) return [];
    const expected = { verdict: wanted, rule: wanted === 'failed_open' ? rule : undefined };
    const got = { verdict, rule: admittedBy };
    const direct = ifDirect.find((each) => each.state === state);
    const gotIfDirect = direct && { verdict: direct.verdict };
    if (meets(got, expected) && meets(gotIfDirect ?? got, expected)) return [];
    return { at: place.get('expect', state).at, ...result, state, expected, got, gotIfDirect };
  });
}

async function pairsOf(paths: string[] | undefined, config: Config, engine?: string): Promise<Pair[] | undefined> {
  const advice = "List it in that engine's configurations, or under the sources of a case that names its engine.";
  return paths && readSources(paths, config, engine, advice);
}

function configOf({ config: file, place }: Suite, inputs: Inputs): Promise<Config> {
  if (inputs.config !== undefined) return inputs.load(inputs.config);
  if (!file) return place.fail('no config is named. Pass --config, or add "config: FILE" beside "cases".');
  return namedAt(place.get('config'), () => inputs.load(file));
}

/** A case must hold for each of its requests, with each engine, on each way. */
async function runCase(each: TestCase, config: Config, shared: Pair[] | undefined): Promise<CaseReport> {
  const { name, request, engine, sources, place } = each;
  if (engine) await namedAt(place.get('engine'), () => engineNamed(config, engine));
  const requests = await namedAt(place.get('request', 'file'), () => readRequests(request.file, request));
  const pairs = (await namedAt(place.get('sources'), () => pairsOf(sources, config, engine))) ?? shared;
  const differences = explainAll(config, requests, engine, pairs).flatMap((result) => differencesOf(each, result));
  return { name, at: place.at, passed: differences.length === 0, differences };
}

export async function runSuite(suite: Suite, inputs: Inputs): Promise<CaseReport[]> {
  const config = await configOf(suite, inputs);
  const shared =
    (await pairsOf(inputs.sources, config)) ??
    (await namedAt(suite.place.get('sources'), () => pairsOf(suite.sources, config)));
  const reports: CaseReport[] = [];
  for (const each of suite.cases) reports.push(await runCase(each, config, shared));
  return reports;
}
