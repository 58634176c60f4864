// The most that an input may ask of the parsers.

const MIB = 2 ** 20;

/** The deepest schemas of real CRDs stay under 50 levels, and the stack lasts for thousands. */
export const DEEPEST_NESTING = 200;
export const TOO_DEEP = `this is nested more than ${DEEPEST_NESTING} levels deep, which is the limit. Flatten it.`;

/** Each List inside another is scanned once more. */
export const DEEPEST_LIST = 10;

/** Any file but a manifest. Ten thousand rules take 2 MiB, and a rendered chart with an engine's CRDs up to 6. */
export const LARGEST_FILE_BYTES = 16 * MIB;

/** Keys and values, in a file that is no manifest. Ten thousand rules have a tenth as many. */
export const MOST_CONFIG_NODES = 2_000_000;
export const TOO_MANY_NODES =
  'this text has more than 2,000,000 keys and values, which is the limit. Pass a smaller one.';

/** It is held as one buffer, whose offsets must fit in 31 bits. */
export const LARGEST_MANIFEST_BYTES = 2000 * MIB;

/** An object, or a List that cannot be read item by item. Its tree can take thirty times as much. */
export const LARGEST_DOCUMENT_BYTES = 64 * MIB;

/** Documents and items in one file. Kubernetes is made for up to 150,000 pods. */
export const MOST_OBJECTS = 2_000_000;

/** What the aliases of one file may add to it. */
export const MOST_ALIASED_BYTES = 8 * MIB;
export const TOO_EXPANDED = `aliases add more than ${MOST_ALIASED_BYTES / MIB} MiB to this file, which is the limit. Repeat less through them.`;
export const CYCLIC = 'not valid YAML: this alias is inside its own anchor, so the value has no end. Remove it.';

export function inMib(bytes: number): string {
  return `${(bytes / MIB).toLocaleString('en-US')} MiB`;
}

export function tooLarge(what: string, limit: number): string {
  return `${what} is larger than ${inMib(limit)}, which is the limit. Pass a smaller one.`;
}
