import { jsonDocuments } from './json.ts';
import type { Entry, Source, Span } from './source.ts';
import { yamlDocuments } from './yaml-list.ts';

const LOGS = '==== START logs for ';
const MARKER = '\n---';

/** A pod can log the line that ends its section, and then objects of its own making, so no part after one can be trusted. */
function refuseLogs(source: Source): void {
  const { bytes } = source;
  const found = bytes.toString('latin1', 0, LOGS.length) === LOGS ? 0 : bytes.indexOf(`\n${LOGS}`);
  if (found === -1) return;
  source.fail(
    source.lineAt(found + 1),
    'this is the output of `kubectl cluster-info dump`, in which the logs of a pod could pass for objects. Run that with --all-namespaces --output-directory=DIR, and pass the folder.',
  );
}

/** `---` at the start of a line starts a document wherever it is, so that can be found without parsing. */
function* spansIn({ bytes }: Source): Generator<Span> {
  let start = 0;
  let previous = 0;
  for (let at = bytes.indexOf(MARKER); at !== -1; at = bytes.indexOf(MARKER, at + 1)) {
    if (bytes.toString('latin1', at + MARKER.length, at + MARKER.length + 1).match(/[^ \t\n]/)) continue;
    const before = bytes.subarray(previous, at);
    previous = at + 1;
    // A directive belongs to the document after it.
    if (before.toString('latin1', 0, 1) === '%' || before.includes('\n%')) continue;
    yield { start, end: previous };
    start = previous;
  }
  yield { start, end: bytes.length };
}

/** Each is read as JSON if it can be, which is far faster. */
export function* documentsIn(source: Source): Generator<Entry> {
  refuseLogs(source);
  for (const span of spansIn(source)) {
    source.count(span.start);
    yield* jsonDocuments(source, span) ?? yamlDocuments(source, span);
  }
}
