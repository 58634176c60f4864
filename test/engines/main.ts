// `npm run test:engines`: runs this folder's tests in the cluster suite's sandbox.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { environmentFor } from './support/choice.ts';

/** npm runs a script in the project's root, whichever folder it was called from. */
function fromCaller(path: string): string {
  return resolve(process.env.INIT_CWD ?? '', path);
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function file(path: string): string {
  if (!isFile(fromCaller(path))) throw new InvalidArgumentError('There is no such file.');
  return fromCaller(path);
}

function chartFolder(path: string): string {
  if (!isFile(join(fromCaller(path), 'Chart.yaml')))
    throw new InvalidArgumentError('It holds no Chart.yaml. `helm pull --untar` makes such a folder.');
  return fromCaller(path);
}

const command = new Command('npm run test:engines --')
  .description('Tests Blackstart against a real engine, on real nodes that can pull nothing.')
  .addArgument(new Argument('<engine>', 'which engine the chart installs').choices(['kyverno', 'gatekeeper']))
  .argument('[filter...]', 'runs only the files whose name matches')
  .requiredOption('--chart <folder>', "the engine's chart, with its dependencies", chartFolder)
  .requiredOption(
    '--image <archive>',
    "a file from `docker save`; repeat it for the images of the chart's pods and hooks",
    (path, earlier: string[] = []) => [...earlier, file(path)],
  )
  .option('--values <file>', "values for the chart, which override the tests' own", file)
  .option('--in-place', 'has the API server serve MutatingAdmissionPolicy, so that entries go in place')
  .option('-t, --test-name <pattern>', 'runs only the tests whose name matches')
  .showHelpAfterError()
  .parse();

const [name, filters] = command.processedArgs;
const { chart, image, values, testName, inPlace = false } = command.opts();
const vitest = ['node_modules/.bin/vitest', 'run', '--config', 'test/engines/vitest.config.ts', ...filters];
if (testName) vitest.push('--testNamePattern', testName);
const images = image.flatMap((archive: string) => ['--image', archive]);

const sandbox = spawn('bash', [join(import.meta.dirname, '../cluster/run.sh'), ...images, '--exec', ...vitest], {
  stdio: 'inherit',
  env: { ...process.env, ...environmentFor({ name, chart, values }), BLACKSTART_IN_PLACE: `${inPlace}` },
});
// The script has nodes and cgroups to clean up.
for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => sandbox.kill(signal));
const [code] = await once(sandbox, 'exit');
process.exitCode = code ?? 1;
