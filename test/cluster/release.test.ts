import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { tempFolder } from '../support/folder.ts';
import { succeeded } from './support/blackstart.ts';
import { mustRun, run } from './support/processes.ts';

const WORKFLOW = '.github/workflows/release.yaml';
const CHART = 'deploy/helm/blackstart';
const DIGEST = `sha256:${'5a'.repeat(32)}`;

const read = (...path) => readFileSync(join(...path), 'utf8');
const { version, dependencies } = JSON.parse(read('package.json'));
const { jobs } = parse(read(WORKFLOW));
const steps = Object.values(jobs).flatMap((job) => job.steps);

/** Runs the workflow's own steps as GitHub does, in a checkout that a test may change. */
function runner(variables = {}) {
  const [checkout, temp] = [tempFolder(), tempFolder({ env: '' })];
  for (const name of ['package.json', 'package-lock.json', CHART])
    cpSync(name, join(checkout, name), { recursive: true });
  for (const name of ['node_modules', 'scripts']) symlinkSync(resolve(name), join(checkout, name));
  const env = {
    GITHUB_REPOSITORY: 'Example/BlackStart',
    GITHUB_REF_NAME: `v${version}`,
    GITHUB_ENV: join(temp, 'env'),
    RUNNER_TEMP: temp,
    ...variables,
  };
  const step = (id) =>
    run('bash', ['-eo', 'pipefail', '-c', steps.find((each) => each.id === id).run], {
      cwd: checkout,
      env: { ...env, ...parseEnv(read(temp, 'env')) },
    });
  return { checkout, temp, step };
}

test('the workflow passes actionlint, and its scripts pass shellcheck', async () => {
  const tools = (await mustRun('scripts/install-tools.sh', ['--path', 'actionlint'])).trim();
  const lint = (text) => run(`${tools}/actionlint`, [`-shellcheck=${tools}/shellcheck`, '-'], { input: text });
  expect(await lint(read(WORKFLOW))).toEqual({ code: 0, stdout: '', stderr: '' });
  // Actionlint passes in silence when it cannot find shellcheck.
  expect((await lint(read(WORKFLOW).replace('"$GITHUB_REF_NAME"', '$GITHUB_REF_NAME'))).stdout).toContain('SC2086');
});

test('publishing waits for the checks, each action is pinned to a commit, and no script holds an expression', () => {
  expect(jobs.publish.needs).toBe('check');
  expect(steps.filter(({ uses }) => uses && !/@[0-9a-f]{40}$/.test(uses))).toEqual([]);
  expect(steps.filter((step) => step.run?.includes('${{'))).toEqual([]);
});

test("the repository's version passes as a tag, and another is refused", async () => {
  succeeded(await runner().step('versions'));
  expect(await runner({ GITHUB_REF_NAME: `v${version}0` }).step('versions')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`The tag is v${version}0, but version in package.json is ${version}, `),
  });
});

test.each([
  ['version in package.json', 'package.json', /(?<="version": ")[^"]+/],
  ['version in Chart.yaml', `${CHART}/Chart.yaml`, /(?<=^version: ).+/m],
  ['appVersion in Chart.yaml', `${CHART}/Chart.yaml`, /(?<=^appVersion: ).+/m],
])('the tag is refused if only %s differs', async (field, path, value) => {
  const { checkout, step } = runner();
  writeFileSync(join(checkout, path), read(path).replace(value, '0.0.1'));
  expect(await step('versions')).toMatchObject({ code: 1, stderr: expect.stringContaining(`but ${field} is 0.0.1. `) });
});

test('the SBOM lists every library that the program depends on, and no development tool', async () => {
  const { temp, step } = runner();
  succeeded(await step('sbom'));
  const { packages } = JSON.parse(read(temp, 'npm.spdx.json'));
  const names = packages.map(({ name }) => name);
  expect(names).toEqual(expect.arrayContaining(['fastify', 'ajv', ...Object.keys(dependencies)]));
  expect(names.filter((name) => /^(vitest|typescript|tsx|@biomejs)/.test(name))).toEqual([]);
  const locked = Object.entries(JSON.parse(read('package-lock.json')).packages)
    .filter(([, { dev }]) => !dev)
    .map(([path, entry]) => `${entry.name ?? path.split('node_modules/').at(-1)}@${entry.version}`);
  expect(new Set(packages.map(({ name, versionInfo }) => `${name}@${versionInfo}`))).toEqual(new Set(locked));
});

test("the packaged chart runs the published image by its digest, unless the user's values name another", async () => {
  const { checkout, temp, step } = runner({ IMAGE_DIGEST: DIGEST });
  for (const id of ['names', 'lint-chart', 'package-chart']) succeeded(await step(id));
  const archive = join(temp, `blackstart-${version}.tgz`);
  const imagesWith = async (image) => {
    const text = await mustRun('helm', ['template', archive, '--values=-'], { input: JSON.stringify({ image }) });
    return [...new Set(text.match(/(?<=^[ -]+image: ).*/gm).map((value) => parse(value)))];
  };
  expect(await imagesWith({})).toEqual([`ghcr.io/example/blackstart:${version}@${DIGEST}`]);
  expect(await imagesWith({ repository: 'example.com/copy' })).toEqual([`example.com/copy:${version}@${DIGEST}`]);
  expect(await imagesWith({ repository: 'example.com/mine', tag: 'test' })).toEqual(['example.com/mine:test']);

  const original = read(CHART, 'values.yaml');
  const withoutImage = (text) => text.replace(/^ {2}(repository|tag): .*/gm, '').trim();
  expect(withoutImage(await mustRun('helm', ['show', 'values', archive]))).toBe(withoutImage(original));
  expect(read(checkout, CHART, 'values.yaml')).toBe(original);
});

test('no chart is packaged without a digest', async () => {
  const { step } = runner({ IMAGE_DIGEST: '' });
  succeeded(await step('names'));
  expect(await step('package-chart')).toMatchObject({ code: 1, stderr: expect.stringContaining('TAG@DIGEST') });
});
