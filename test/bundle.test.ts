// The program as the image holds it, in a folder with no node_modules.
import { execFile } from 'node:child_process';
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { startRecorder } from './kube/support.ts';
import { tempFolder } from './support/folder.ts';
import { kubeconfigFor } from './support/kubeconfig.ts';

function nodeInImage(...args) {
  const cwd = tempFolder();
  for (const path of ['package.json', 'deploy', 'bundle']) cpSync(path, join(cwd, path), { recursive: true });
  return promisify(execFile)(process.execPath, args, { cwd });
}

test('every part loads', async () => {
  const parts = readdirSync('bundle').filter((name) => /-[A-Z\d]{8}\.js$/.test(name));
  expect(parts.length).toBeGreaterThan(20);
  const script = `for (const part of ${JSON.stringify(parts)}) await import('./bundle/' + part); console.log('loaded')`;
  expect(await nodeInImage('--input-type=module', '--eval', script)).toEqual({ stdout: 'loaded\n', stderr: '' });
});

test("what is kept of the Kubernetes client serves a kubeconfig's auth-provider", async () => {
  const server = await startRecorder();
  server.answer = (response) => response.writeHead(403).end('{"message":"not for you"}');
  const token = `e30.${Buffer.from(JSON.stringify({ exp: 2 ** 33 })).toString('base64url')}.signature`;
  const kubeconfig = kubeconfigFor(server.url, { 'auth-provider': { name: 'oidc', config: { 'id-token': token } } });
  await expect(nodeInImage('bundle/cli.js', 'status', '--kubeconfig', kubeconfig)).rejects.toThrow('not for you');
  expect(new Set(server.tokens())).toEqual(new Set([token]));
});

test('each library in it has its licence there, and is a dependency, which the SBOM lists', () => {
  const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'));
  const dependencies = Object.entries(packages)
    .filter(([, { dev }]) => !dev)
    .map(([path, { version }]) => `${path.split('node_modules/').at(-1)} ${version}`);
  const licences = readFileSync('bundle/LICENSES.txt', 'utf8');
  const bundled = licences.match(/^[@a-z][\w/.-]* \d+\.\d+\.\d+(?= \(.+\)$)/gm);
  expect(bundled).toContainEqual(expect.stringMatching(/^fastify /));
  expect(licences).toContain('Permission is hereby granted');
  expect(dependencies).toEqual(expect.arrayContaining(bundled));
});
