// Prints the path of a containerd state folder that holds every test image, unpacked, so that no node has to import
// one. It runs before the sandbox is entered, because the Dockerfile installs packages. Its arguments are
// docker-archive files to add.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkOut, hasCommit, RELEASES } from '../support/history.ts';
import { cloneImageStore } from '../support/image-store.ts';
import { imageOfRelease, images } from '../support/objects.ts';
import { mustRun } from '../support/processes.ts';
import { cached, cacheFolder, digest } from './cache.ts';
import { importArchives } from './import.ts';
import { addKubeProxy, addNode, addRuntime, addShell } from './root-folders.ts';

const scratch = mkdtempSync('/run/blackstart-images-');
const baseKey = digest(
  [import.meta.dirname],
  process.version,
  await mustRun('kube-proxy', ['--version']),
  JSON.stringify(images),
);

function buildah(...args: string[]): Promise<string> {
  return mustRun('buildah', ['--root', join(cacheFolder, 'buildah'), '--runroot', '/run/blackstart-buildah', ...args]);
}

function build(image: string, context: string, ...args: string[]): Promise<string> {
  return buildah('bud', '--pull-never', '--isolation=chroot', `--tag=${image}`, ...args, context);
}

async function assemble(image: string, from: string, fill: (root: string) => Promise<unknown>, ...extra: string[]) {
  const context = mkdtempSync(join(scratch, 'context-'));
  mkdirSync(join(context, 'root'));
  await fill(join(context, 'root'));
  const lines = [`FROM ${from}`, 'COPY root /', 'ENV PATH=/usr/local/bin:/usr/bin:/bin', ...extra];
  writeFileSync(join(context, 'Dockerfile'), lines.join('\n'));
  // With a fixed time the same files give the same image, so layers built on it stay cached.
  await build(image, context, '--timestamp=0');
}

async function importImages(store: string, ...names: string[]): Promise<void> {
  const archives: string[] = [];
  for (const name of names) {
    const archive = join(mkdtempSync(join(scratch, 'archive-')), 'image.tar');
    await buildah('push', '--quiet', name, `docker-archive:${archive}:${name}`);
    archives.push(archive);
  }
  await importArchives(store, archives, scratch);
}

async function buildBase(store: string): Promise<void> {
  // As PID 1 of a pod, a program that sets no handler would ignore SIGTERM.
  await assemble(images.pause, 'scratch', addShell, `CMD ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]`);
  await assemble(images.kubeProxy, 'scratch', addKubeProxy);
  await assemble(images.node, 'scratch', addNode);
  await assemble(images.runtime, 'scratch', addRuntime);
  await importImages(store, images.pause, images.kubeProxy, images.node);
}

const engineFiles = ['test/cluster/engine', 'test/cluster/support/api.ts'];

function buildEngine(): Promise<void> {
  const fill = (root: string) => mustRun('cp', ['--recursive', '--parents', 'package.json', ...engineFiles, root]);
  return assemble(images.engine, images.node, fill, 'ENTRYPOINT ["node", "/test/cluster/engine/main.ts"]');
}

const productFiles = [
  'Dockerfile',
  '.dockerignore',
  'package.json',
  'package-lock.json',
  'tsconfig.json',
  'scripts/bundle.ts',
  'src',
  'deploy',
];

function buildProduct(image: string, context: string): Promise<string> {
  return build(image, context, '--layers', `--build-arg=BASE=${images.node}`, `--build-arg=RUNTIME=${images.runtime}`);
}

/** Only the upgrade tests need the history, so only they fail without it. */
async function releaseSteps(commit: string) {
  const make = async (image: string) => buildProduct(image, await checkOut(commit, scratch));
  return (await hasCommit(commit)) ? [{ name: commit, image: imageOfRelease(commit), files: [], make }] : [];
}

// What changes most often comes last, so that a change to src/ rebuilds only one image.
const steps = [
  ...(await Promise.all(RELEASES.map(releaseSteps))).flat(),
  { name: 'engine', image: images.engine, files: engineFiles, make: buildEngine },
  {
    name: 'blackstart',
    image: images.blackstart,
    files: productFiles,
    make: (image: string) => buildProduct(image, '.'),
  },
];

function withArchives(store: string, archives: string[]): Promise<string> {
  return cached('archives', digest(archives, store), async (next) => {
    await cloneImageStore(store, next);
    await importArchives(next, archives, scratch);
  });
}

try {
  let store = await cached('base', baseKey, buildBase);
  for (const { name, image, files, make } of steps) {
    const previous = store;
    store = await cached(name, digest(files, previous), async (next) => {
      await Promise.all([make(image), cloneImageStore(previous, next)]);
      await importImages(next, image);
    });
  }
  const archives = process.argv.slice(2);
  console.log(archives.length > 0 ? await withArchives(store, archives) : store);
} catch (error) {
  console.error(`Could not build the test images: ${(error as Error).message}`);
  console.error('Tests that boot no node can do without them: test/cluster/run.sh --no-images FILE');
  process.exitCode = 1;
} finally {
  rmSync(scratch, { recursive: true });
}
