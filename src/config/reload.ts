import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { stat } from 'node:fs/promises';
import { Worker } from 'node:worker_threads';
import { messageOf, UserError } from '../errors.ts';
import { beatAfter } from '../heartbeat.ts';
import { decodeText, readArgument, readText, textIfReadable } from '../manifests/files.ts';
import { type Config, parseConfig } from './config.ts';
import type { ParseResult } from './parse-worker.ts';
import type { Read } from './settings.ts';

const POLL_MS = 500;
/** A file's times may be as coarse as 2 s. For this many polls, a second change could leave them as they are. */
const UNSETTLED_POLLS = 5;
/** Between tries while no thread can be started. */
const RETRY_MS = 5000;

export interface ReloadHandlers<Loaded> {
  /** May throw to refuse what was loaded. */
  apply(loaded: Loaded, digest: string): void;
  failed(message: string): void;
}

/** The config as its source has it now, which the file may lag behind. */
export type LiveText = () => { text: string | undefined; inTouch: boolean };

/** Tells one config's text from another. */
export function digestOf(text: string): string {
  return createHash('sha256')
    .update(decodeText(Buffer.from(text)))
    .digest('hex')
    .slice(0, 16);
}

/** Ten thousand rules take seconds to parse, and no review may wait for that. */
async function parseAside(text: string, file: string): Promise<ParseResult> {
  const worker = new Worker(new URL('./parse-worker.js', import.meta.url), { workerData: { text, file } });
  return (await once(worker, 'message'))[0];
}

/** Changes with the file, and costs a fraction of reading it. */
function stampOf(path: string): Promise<string> {
  return stat(path).then(({ dev, ino, size, ctimeMs }) => `${dev} ${ino} ${size} ${ctimeMs}`, messageOf);
}

/**
 * Loads a config and the files that it names, and again whenever one of them changes. It polls them, because
 * a watch goes dead when the kubelet swaps `..data`. A failure is reported only if the files still read the same at the
 * next poll, so that a key and a certificate read on either side of a swap raise no alarm.
 */
export class Reloader<Loaded> {
  readonly initial: Loaded;
  readonly initialDigest: string;
  /** Once it has been read, it comes before the file. */
  live: LiveText | undefined;
  readonly #file: string;
  readonly #complete: (config: Config, read: Read) => Loaded;
  #seen = new Map<string, string | undefined>();
  #last: { text: string; parsed: ParseResult };
  #stamps = { text: '', polls: 0 };
  #stopped = false;
  #liveInUse: string | undefined;
  #fileWhileInTouch: string | undefined;
  /** All that the last load read, unless it failed. */
  #applied: string | undefined;

  static async open<Loaded>(file: string, complete: (config: Config, read: Read) => Loaded): Promise<Reloader<Loaded>> {
    return new Reloader(file, await readArgument(file, 'the config file'), complete);
  }

  private constructor(file: string, text: string, complete: (config: Config, read: Read) => Loaded) {
    this.#file = file;
    this.#complete = complete;
    if (file !== '-') this.#seen.set(file, text);
    const config = parseConfig(text, file);
    this.#last = { text, parsed: { config } };
    this.initial = complete(config, this.#read);
    this.initialDigest = digestOf(text);
    this.#applied = this.#basis();
  }

  /** Resolves after `stop`. */
  async follow(handlers: ReloadHandlers<Loaded>): Promise<void> {
    let unreported: string | undefined;
    let retryAt = Number.POSITIVE_INFINITY;
    // So that its source has answered by the first poll.
    this.live?.();
    while (!this.#stopped) {
      await beatAfter(POLL_MS);
      if (!(performance.now() >= retryAt || this.#liveText() !== this.#liveInUse || (await this.#changed()))) {
        if (unreported) handlers.failed(unreported);
        unreported = undefined;
        continue;
      }
      try {
        retryAt = Number.POSITIVE_INFINITY;
        const loaded = await this.#load();
        // A file that only catches up with the live text changes nothing.
        if (!this.#stopped && this.#basis() !== this.#applied) handlers.apply(loaded, digestOf(this.#last.text));
        this.#applied = this.#basis();
        unreported = undefined;
      } catch (error) {
        this.#applied = undefined;
        unreported = messageOf(error);
        if (!(error instanceof UserError)) retryAt = performance.now() + RETRY_MS;
      }
    }
  }

  stop(): void {
    this.#stopped = true;
  }

  async #load(): Promise<Loaded> {
    const file = this.#file;
    this.#seen = new Map();
    let saved: string;
    try {
      saved = file === '-' ? this.#last.text : this.#read(file, 'the config file');
    } finally {
      this.#liveInUse = this.#liveText();
    }
    const text = this.#liveInUse ?? saved;
    if (text !== this.#last.text) this.#last = { text, parsed: await parseAside(text, file) };
    const { parsed } = this.#last;
    if ('problem' in parsed) throw new UserError(parsed.problem);
    return this.#complete(parsed.config, this.#read);
  }

  /** A file that changes while the source is out of touch is the newer of the two. */
  #liveText(): string | undefined {
    const { text, inTouch } = this.live?.() ?? {};
    const saved = this.#seen.get(this.#file);
    if (inTouch) this.#fileWhileInTouch = saved;
    return saved === this.#fileWhileInTouch ? text : undefined;
  }

  #basis(): string {
    return JSON.stringify([this.#last.text, [...this.#seen].filter(([path]) => path !== this.#file)]);
  }

  readonly #read: Read = (path, what) => {
    this.#seen.set(path, undefined);
    const text = readText(path, what);
    this.#seen.set(path, text);
    return text;
  };

  async #changed(): Promise<boolean> {
    const stamps = (await Promise.all([...this.#seen.keys()].map(stampOf))).join();
    if (stamps !== this.#stamps.text) this.#stamps = { text: stamps, polls: 0 };
    const settled = this.#stamps.polls++ >= UNSETTLED_POLLS;
    for (const [path, text] of this.#seen) {
      // One that could not be read may have been kept from it by a shortage, which no stamp shows.
      if (settled && text !== undefined) continue;
      if ((await textIfReadable(path)) !== text) return true;
    }
    return false;
  }
}
