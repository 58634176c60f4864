import { readText } from '../config/files.ts';
import { messageOf } from '../errors.ts';
import { statOf } from './folder.ts';
import { type Located, parseManifests, readManifestFile } from './manifests.ts';
import type { Omission } from './omissions.ts';
import { showsVariables, showsWebhooks } from './signs.ts';

/** Empty for what cannot be read. A kustomization may name anything, even a FIFO. */
export function textOrNothing(path: string): string {
  try {
    return statOf(path)?.isFile() ? readText(path, 'the file') : '';
  } catch {
    return '';
  }
}

/** Stands for the file's name while one document is parsed, whose lines count from its own start. */
const DOCUMENT = 'document';

function lineOf(at: string): number {
  return Number(at.slice(at.lastIndexOf(':') + 1));
}

function failureOf(path: string, document: string, firstLine: number, error: unknown): Omission {
  const [, line = '1', message = ''] = /^(?:document(?::(\d+))?: )?(.*)/.exec(messageOf(error)) ?? [];
  const failure = { path, at: `${path}:${firstLine + Number(line) - 1}`, webhook: showsWebhooks(document) };
  if (showsVariables(document)) return { ...failure, reason: 'template' };
  if (!failure.webhook && !/\bapiVersion\b/.test(document)) return { ...failure, reason: 'foreign' };
  return { ...failure, reason: 'malformed', detail: message };
}

function* eachDocument(path: string, text: string, omit: (omission: Omission) => void): Generator<Located> {
  let firstLine = 1;
  for (const document of text.split(/^(?=---\s)/m)) {
    try {
      for (const { object, at } of parseManifests(document, DOCUMENT))
        yield { object, at: `${path}:${firstLine + lineOf(at) - 1}` };
    } catch (error) {
      omit(failureOf(path, document, firstLine, error));
    }
    firstLine += document.split('\n').length - 1;
  }
}

/** Hands over each object of a file that can be parsed, and says what could not. `take` must not throw. */
export async function salvage(path: string, take: (located: Located) => void): Promise<Omission[]> {
  let reached: string | undefined;
  try {
    for (const located of await readManifestFile(path)) {
      take(located);
      reached = located.at;
    }
    return [];
  } catch (error) {
    const text = textOrNothing(path);
    const detail = messageOf(error).replace(/^.*?: /, '');
    // A file that cannot be opened, or is too large to go through again, may hold anything.
    if (!text) return [{ path, reason: 'unreadable', detail, at: reached ?? `${path}:1`, webhook: true }];
    const omissions: Omission[] = [];
    for (const located of eachDocument(path, text, (each) => omissions.push(each)))
      if (!reached || lineOf(located.at) > lineOf(reached)) take(located);
    return omissions;
  }
}
