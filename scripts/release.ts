// The steps of .github/workflows/release.yaml that are more than a command line. Run it from the repository's root.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { program } from 'commander';
import { isScalar, parse, parseDocument } from 'yaml';

const CHART = 'deploy/helm/blackstart';

const read = (path: string): string => readFileSync(path, 'utf8');

function inScratchFolder(work: (folder: string) => void): void {
  const folder = mkdtempSync(join(tmpdir(), 'blackstart-release-'));
  try {
    work(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function checkTag(tag: string): void {
  const chart = parse(read(`${CHART}/Chart.yaml`));
  const differing = Object.entries({
    'version in package.json': JSON.parse(read('package.json')).version,
    'version in Chart.yaml': chart.version,
    'appVersion in Chart.yaml': chart.appVersion,
  }).filter(([, version]) => tag !== `v${version}`);
  if (differing.length === 0) return;
  const found = differing.map(([field, version]) => `${field} is ${version}`).join(', ');
  program.error(`The tag is ${tag}, but ${found}. Delete the tag, and tag a commit in which they agree.`);
}

/**
 * `npm sbom --omit=dev` also drops each library that both the program and a development tool depend on, such as yaml
 * and ajv. So npm gets a copy of the project that has no development tools.
 */
function printSbom(): void {
  const manifest = { ...JSON.parse(read('package.json')), devDependencies: {} };
  const lock = JSON.parse(read('package-lock.json'));
  const needed = Object.entries<{ dev?: boolean }>(lock.packages).filter(([, { dev }]) => !dev);
  lock.packages = { ...Object.fromEntries(needed), '': manifest };
  inScratchFolder((cwd) => {
    writeFileSync(join(cwd, 'package.json'), JSON.stringify(manifest));
    writeFileSync(join(cwd, 'package-lock.json'), JSON.stringify(lock));
    const args = ['sbom', '--package-lock-only', '--sbom-format=spdx', '--sbom-type=application'];
    execFileSync('npm', args, { cwd, stdio: 'inherit' });
  });
}

/** Edits the text in place, so that its comments and layout stay. */
function withImageValue(values: string, key: string, value: string): string {
  const node = parseDocument(values).getIn(['image', key], true);
  if (!isScalar(node) || !node.range) throw new Error(`values.yaml has no image.${key}`);
  const [start, end] = node.range;
  return values.slice(0, start) + JSON.stringify(value) + values.slice(end);
}

function packageChart(reference: string, destination: string): void {
  const [, repository, pinnedTag] = /^(.+):([\w.-]+@sha256:[0-9a-f]{64})$/.exec(reference) ?? [];
  if (!repository || !pinnedTag)
    program.error(`The image must be given as REPOSITORY:TAG@DIGEST, not as ${reference}.`);
  // The digest goes in the tag, since `image.digest` would outrank the tag of a user who gives an image of their own.
  const values = withImageValue(
    withImageValue(read(`${CHART}/values.yaml`), 'repository', repository),
    'tag',
    pinnedTag,
  );
  inScratchFolder((copy) => {
    cpSync(CHART, copy, { recursive: true });
    writeFileSync(join(copy, 'values.yaml'), values);
    execFileSync('helm', ['package', copy, '--destination', destination], { stdio: 'inherit' });
  });
}

program
  .command('check <tag>')
  .description("fail unless the tag names the package's and the chart's version")
  .action(checkTag);
program.command('sbom').description("print the program's npm libraries as SPDX").action(printSbom);
program
  .command('chart <image> <folder>')
  .description('package the chart, with this image as its default')
  .action(packageChart);
program.parse();
