import { setFlagsFromString } from 'node:v8';

const V8_MAJOR = Number.parseInt(process.versions.v8, 10);

/** Must come before the first connection to an engine. */
export function tuneV8ForProxy(): void {
  // undici's parser is WebAssembly, and reads a few headers for each reply. Optimising it costs 0.1 s and 10 MB.
  setFlagsFromString('--no-wasm-dynamic-tiering');
  setFlagsFromString('--no-wasm-tier-up');
  // Otherwise buffers count against the small heap's own limit, and every third 1 MB review sets off a full collection.
  // V8 complains of a flag that it does not know, so this one is kept to the version that it was measured on.
  if (V8_MAJOR === 13) setFlagsFromString('--external-memory-accounted-in-global-limit');
}
