// V8's settings for `serve` and `controller`. They are set here, and not on Node's command line, so that they hold however
// the program is started.
import { setFlagsFromString } from 'node:v8';

/** V8 complains of a flag that it does not know, so the newer ones are kept to the version that they were measured on. */
const IS_MEASURED = process.versions.v8.startsWith('13.');

/**
 * Left alone, V8 lets each generation of the heap grow to several times what is alive. The buffers of finished requests
 * are freed only by a collection, so that means more memory and longer pauses. Loading modules already sets it off.
 */
export function withSmallHeap<Module>(load: () => Promise<Module>): Promise<Module> {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=20');
  return load();
}

/** Called once the proxy listens, so that the code which only starts it is not optimised. */
export function tuneForReviews(): void {
  if (!IS_MEASURED) return;
  // Otherwise buffers count against the small heap's own limit, and every third 1 MB review sets off a full collection.
  setFlagsFromString('--external-memory-accounted-in-global-limit');
  // V8 would wait for some 500 calls before it optimises a function, which system traffic may take an hour to make.
  setFlagsFromString('--invocation-count-for-maglev=20');
  setFlagsFromString('--minimum-invocations-after-ic-update=10');
}
