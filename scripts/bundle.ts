// Writes bundle/, the program as the image holds it: with its libraries, and split so that a command loads only its own code.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import { build, type Plugin } from 'esbuild';

const FOLDER = 'bundle';

/** Most licences ask that their text goes with each copy. */
function licenceOf(library: string): string {
  const { name, version, license } = JSON.parse(readFileSync(join(library, 'package.json'), 'utf8'));
  const files = readdirSync(library).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(library, file), 'utf8'))].join(
    '\n\n',
  );
}

/** Nearly all of the Kubernetes client is typed calls that nothing uses, but it does not say that they may be left out. */
const leanClient: Plugin = {
  name: 'lean-client',
  setup({ onResolve }) {
    onResolve({ filter: /^\./ }, ({ path, resolveDir }) =>
      resolveDir.includes('@kubernetes/client-node/dist')
        ? { path: join(resolveDir, path), sideEffects: false }
        : undefined,
    );
  },
};

/** Importing one of Node's modules loads all that it offers, such as the WebSocket client of node:http. This loads what is used. */
const lazyBuiltins: Plugin = {
  name: 'lazy-builtins',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[\w:/]+$/ }, ({ path }) => (isBuiltin(path) ? { path, namespace: 'builtin' } : undefined));
    onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule('${path}')`,
    }));
  },
};

rmSync(FOLDER, { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: ['src/cli.ts', 'src/config/parse-worker.ts', 'src/controller/drill-worker.ts'],
  outdir: FOLDER,
  entryNames: '[name]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  external: [
    // fastify loads these only for routes with schemas, and for its own tests' requests.
    '@fastify/ajv-compiler',
    '@fastify/fast-json-stringify-compiler',
    'light-my-request',
    // debug uses this if it finds it, and only a development tool brings it.
    'supports-color',
  ],
  // A process keeps the text of its code. Names stay, and lines stay short, so that a stack trace can be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: 'none',
  plugins: [leanClient, lazyBuiltins],
  metafile: true,
  logLevel: 'warning',
});
const libraries = Object.keys(metafile.inputs).flatMap(
  (path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
writeFileSync(join(FOLDER, 'LICENSES.txt'), [...new Set(libraries)].sort().map(licenceOf).join('\n\n\n'));
