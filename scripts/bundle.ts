// Writes bundle/, the program as the image holds it: with its libraries, and split so that a command loads only its own code.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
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
  // The libraries in CommonJS load Node's own modules with `require`.
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  // A process keeps the text of its code. Names stay, and lines stay short, so that a stack trace can be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: 'none',
  plugins: [leanClient],
  metafile: true,
  logLevel: 'warning',
});
const libraries = Object.keys(metafile.inputs).flatMap(
  (path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
writeFileSync(join(FOLDER, 'LICENSES.txt'), [...new Set(libraries)].sort().map(licenceOf).join('\n\n\n'));
