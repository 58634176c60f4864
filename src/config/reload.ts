import { readFile } from 'node:fs/promises';
import { messageOf } from '../errors.ts';
import { decodeText, readText } from './files.ts';
import type { Read } from './settings.ts';

const POLL_MS = 500;

export interface ReloadHandlers<Loaded> {
  /** May throw to refuse what was loaded. */
  apply(loaded: Loaded): void;
  failed(message: string): void;
}

/**
 * Loads from files, and again whenever one of them changes. It polls their contents, because a watch goes dead when the
 * kubelet swaps `..data`. A failure is reported only if the files still read the same at the next poll, so that a key
 * and a certificate read on either side of a swap raise no alarm.
 */
export class Reloader<Loaded> {
  readonly initial: Loaded;
  readonly #load: (read: Read) => Loaded;
  #seen = new Map<string, string | undefined>();
  #unreported: string | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(load: (read: Read) => Loaded) {
    this.#load = load;
    this.initial = this.#loadAndRemember();
  }

  start(handlers: ReloadHandlers<Loaded>): void {
    this.#timer = setTimeout(async () => {
      const changed = await this.#changed();
      if (!this.#timer) return;
      if (changed) this.#reload(handlers);
      else if (this.#unreported) handlers.failed(this.#unreported);
      if (!changed) this.#unreported = undefined;
      this.start(handlers);
    }, POLL_MS).unref();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #reload(handlers: ReloadHandlers<Loaded>): void {
    try {
      handlers.apply(this.#loadAndRemember());
      this.#unreported = undefined;
    } catch (error) {
      this.#unreported = messageOf(error);
    }
  }

  #loadAndRemember(): Loaded {
    this.#seen = new Map();
    return this.#load((path, what) => {
      if (path === '-') return readText(path, what);
      this.#seen.set(path, undefined);
      const text = readText(path, what);
      this.#seen.set(path, text);
      return text;
    });
  }

  async #changed(): Promise<boolean> {
    for (const [path, text] of this.#seen) {
      if ((await readFile(path).then(decodeText, () => undefined)) !== text) return true;
    }
    return false;
  }
}
