import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { configJsonSchema } from '../scripts/config-schema.ts';
import { CHECKS } from '../src/advice/doctor/diagnose.ts';
import { parseAnyForm } from '../src/chart/load.ts';
import { createProgram } from '../src/cli/program.ts';
import { parseConfig } from '../src/config/config.ts';
import { ruleWarnings } from '../src/config/warnings.ts';
import { planMirrors } from '../src/plan/mirrors.ts';
import { serviceTarget } from '../src/plan/target.ts';
import { PRESET_NAMES } from '../src/verdict/presets.ts';
import { readmeCommands } from './cluster/support/terminal.ts';
import { configWith } from './support/config.ts';
import { tempFolder } from './support/folder.ts';
import { runHere } from './support/in-process.ts';
import { configuration, webhook } from './support/webhooks.ts';

const read = (path) => readFileSync(path, 'utf8');
const page = (name) => read(`docs/${name}.md`);
const pages = [
  'README.md',
  'CHANGELOG.md',
  ...readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const missingFrom = (text, words) => words.filter((word) => !text.includes(`\`${word}\``));
const inSource = (pattern) =>
  readdirSync('src', { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => read(join('src', file)).match(pattern) ?? []);

test.each(createProgram().commands.map((command) => [command.name(), command]))(
  'the row of %s lists its flags',
  (name, { options }) => {
    const row = new RegExp(`^\\| \`${name}\`.*`, 'm').exec(page('commands'))[0];
    const shared = ['--kubeconfig', '--context', ...(/` \* +\|/.test(row) ? ['--namespace', '--config'] : [])];
    expect(row.match(/--[\w-]+/g)?.sort() ?? []).toEqual(
      options
        .map(({ long }) => long)
        .filter((flag) => !shared.includes(flag))
        .sort(),
    );
  },
);

test('every config key, preset, core rule and check is described', () => {
  const keysOf = ({ properties }) =>
    Object.entries(properties).flatMap(([key, value]) =>
      value.properties && key !== 'canary' ? keysOf(value).map((inner) => `${key}.${inner}`) : key,
    );
  const schema = configJsonSchema();
  const [engine, rule] = ['engines', 'rules'].map((key) => schema.properties[key].anyOf[1]);
  const core = configWith().rules.map(({ name }) => name.replace('kyverno', 'NAMESPACE'));
  expect(missingFrom(page('configuration'), [...keysOf(schema), ...keysOf(engine)])).toEqual(['$schema']);
  expect(missingFrom(page('rules'), [...keysOf(rule), ...PRESET_NAMES, ...core])).toEqual([]);
  expect(missingFrom(page('recovery'), Object.keys(engine.properties.canary.properties))).toEqual([]);
  expect(
    missingFrom(page('doctor') + page('drill'), [...Object.keys(CHECKS), ...inSource(/(?<=check: ')[\w-]+/g)]),
  ).toEqual([]);
});

test('the metrics page lists exactly the metrics that exist', () => {
  expect(new Set(page('metrics').match(/(?<=^\| `)blackstart_\w+/gm))).toEqual(
    new Set(inSource(/(?<=')blackstart_\w+/g)),
  );
});

test.each(['configuration', 'rules', 'recovery'])('the example in %s loads with no warning', (name) => {
  const example = { engines: { name: 'a', type: 'kyverno' }, ...parse(/```yaml\n([^`]*)/.exec(page(name))[1]) };
  expect(ruleWarnings(parseConfig(JSON.stringify(example), name))).toEqual([]);
});

test("the install page's values, HelmRelease and Application load", () => {
  const examples = page('install').match(/(?<=```yaml\n)(# values.yaml|apiVersion: (helm|argoproj))[^`]*/g);
  expect(examples.map((text) => parseAnyForm(text, 'install').form)).toEqual(['values', 'HelmRelease', 'Application']);
});

test("the install page takes the README's commands in the same order", () => {
  const shown = page('install')
    .match(/^(blackstart|helm install) [^#\n]*/gm)
    .map((line) => line.trim());
  expect(shown).toEqual(readmeCommands());
});

test('the warning on the rules page is one that check gives', () => {
  const [warning] = ruleWarnings(configWith({ rules: { name: 'certs', resources: 'secrets' } }));
  expect(page('rules')).toContain(`: ${warning}\n`);
});

test('the example of testing rules prints what is shown, and passes once its advice is followed', async () => {
  const [values, cases, shown] = page('testing-rules').match(/(?<=```\w+\n)[^`]*/g);
  const run = (text) => runHere(['test', 'cases.yaml'], tempFolder({ 'values.yaml': text, 'cases.yaml': cases }));
  expect(await run(values)).toEqual({ code: 1, stdout: shown.replace(/.*\n/, ''), stderr: '' });
  expect((await run(values.replace(' }', ', during: any-outage }'))).code).toBe(0);
});

test('the mirror in the architecture is the one that its source gets', () => {
  const config = configWith();
  const source = configuration('source', [webhook({ failurePolicy: 'Fail', timeoutSeconds: 10 })]);
  source.webhooks[0].clientConfig.caBundle = btoa('CA');
  const pair = { engine: config.engines[0], kind: 'validating', name: 'source', source };
  const mirror = planMirrors([pair], config).mirrorOf(pair, serviceTarget(config, 'CA'));
  const shown = page('architecture').match(/^\| (the source|its mirror) .*/gm);
  expect(shown.map((row) => row.match(/(?<=`)[^` ]+(?=`)|\d+ s/g))).toEqual(
    [...source.webhooks, ...mirror.webhooks].map(({ name, clientConfig: { service }, ...rest }) => [
      ...[name, service.name, service.path],
      ...[rest.failurePolicy, `${rest.timeoutSeconds} s`],
    ]),
  );
});

test.each(pages)('the links of %s lead somewhere', (path) => {
  const anchorsOf = (file) =>
    read(file)
      .match(/(?<=^#+ ).*/gm)
      .map((title) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
  const broken = [...read(path).matchAll(/\]\(([^)#:]*)(?:#([^)]*))?\)/g)].filter(([, target, anchor]) => {
    const file = target ? join(dirname(path), target) : path;
    return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
