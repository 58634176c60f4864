// With no image registry at hand, base images are put together from this machine's own programs.
import { cpSync, mkdirSync, readdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { mustRun, run } from '../support/processes.ts';

const nodePrefix = dirname(dirname(process.execPath));

const placeOf = (file: string, prefix = '/usr/local'): string => normalize(file).replace(nodePrefix, prefix);

function copy(root: string, from: string, to = placeOf(from)): void {
  cpSync(realpathSync(from), join(root, to), { recursive: true });
}

async function copyWithLibraries(root: string, programs: string[], prefix?: string): Promise<void> {
  const { stdout } = await run('ldd', programs);
  const libraries = [...stdout.matchAll(/(\/\S+) \(0x/g)].map(([, path]) => path as string);
  for (const file of new Set([...programs, ...libraries])) copy(root, file, placeOf(file, prefix));
}

async function locate(program: string): Promise<string> {
  return realpathSync((await mustRun('which', [program])).trim());
}

export async function addShell(root: string): Promise<void> {
  const busybox = await locate('busybox');
  copy(root, busybox, '/bin/busybox');
  for (const folder of ['etc', 'root', 'usr/bin']) mkdirSync(join(root, folder), { recursive: true });
  await mustRun('mkdir', ['--mode=1777', join(root, 'tmp')]);
  const applets = (await mustRun(busybox, ['--list'])).trim().split('\n');
  for (const applet of applets.filter((name) => name !== 'busybox')) symlinkSync('busybox', join(root, 'bin', applet));
  symlinkSync('/bin/busybox', join(root, 'usr/bin/env'));
  writeFileSync(join(root, 'etc/passwd'), 'root:x:0:0::/root:/bin/sh\n');
}

/** The running Node and its npm, which reaches the registry the way this machine's does. */
export async function addNode(root: string): Promise<void> {
  await addShell(root);
  await copyWithLibraries(root, [process.execPath]);
  copy(root, join(nodePrefix, 'lib/node_modules/npm'));
  symlinkSync('../lib/node_modules/npm/bin/npm-cli.js', join(root, 'usr/local/bin/npm'));
  const settings = [`registry=${(await mustRun('npm', ['config', 'get', 'registry'])).trim()}`];
  if (process.env.NODE_EXTRA_CA_CERTS) {
    copy(root, process.env.NODE_EXTRA_CA_CERTS, '/etc/npm-ca.crt');
    settings.push('cafile=/etc/npm-ca.crt');
  }
  writeFileSync(join(root, 'root/.npmrc'), settings.join('\n'));
}

/** In place of the distroless image: the running Node where that has it, and no other program. */
export function addRuntime(root: string): Promise<void> {
  return copyWithLibraries(root, [process.execPath], '/nodejs');
}

export async function addKubeProxy(root: string): Promise<void> {
  await addShell(root);
  copy(root, await locate('kube-proxy'), '/bin/kube-proxy');
  const iptables = await locate('iptables');
  const packaged = (await mustRun('dpkg', ['--listfiles', 'iptables'])).split('\n');
  const extensions = packaged.find((path) => path.endsWith('/xtables')) as string;
  await copyWithLibraries(root, [iptables, ...readdirSync(extensions).map((name) => join(extensions, name))]);
  for (const name of ['iptables', 'iptables-save', 'iptables-restore']) symlinkSync(iptables, join(root, 'bin', name));
}
