import type { CallResult } from '../engines/call.ts';
import { type Ask, type Prober, synthetic } from '../engines/prober.ts';
import type { Canary } from '../engines/types.ts';
import { deniesCanary, passesCanary } from '../verdict/fault.ts';
import type { Clock } from './clock.ts';

const MOST_AT_ONCE = 16;

export interface SearchOptions {
  canary: Canary;
  prober: Prober;
  clock: Clock;
  ask: Ask;
  /** The search goes on past a path that has not answered in this time. A denial that comes later still counts. */
  timeoutMs: number;
  /** Called on a denial, or once every path has let the canary pass. `sentAt` is that of the deciding call. */
  found(enforcing: boolean, sentAt: number): void;
}

/** One pass over an endpoint's paths, in search of the one that denies the canary. Once it is `over`, none is asked. */
export function searchCanary({ canary, prober, clock, ask, timeoutMs, found }: SearchOptions): { over: boolean } {
  const paths = prober.canaryPaths();
  const search = { over: paths.length === 0 };
  let unsettled = paths.length;

  function judge(path: string, reply: CallResult, sentAt: number): void {
    if (deniesCanary(reply, canary.messageContains)) {
      search.over = true;
      prober.deniedAt = path;
      found(true, sentAt);
    } else if (passesCanary(reply)) {
      if (--unsettled === 0 && !search.over) found(false, sentAt);
    } else if (!reply.ok && (reply.kind === 'absent' || reply.kind === 'unopened')) {
      // Every other path would fare the same.
      search.over = true;
    }
  }

  const askAt = (path: string, sentAt = clock.now()): Promise<void> =>
    new Promise((resolve) => {
      const stopTimer = clock.after(timeoutMs, resolve);
      void ask(synthetic(path, canary.object, { resource: canary.resource }, timeoutMs)).then((reply) => {
        stopTimer();
        judge(path, reply, sentAt);
        resolve();
      });
    });

  async function run(): Promise<void> {
    const likely = paths.find((path) => path === prober.deniedAt);
    // Alone, because the engine records a violation at every path that objects.
    if (likely) await askAt(likely);
    const rest = paths.filter((path) => path !== likely).values();
    const work = async (): Promise<void> => {
      for (const path of rest) if (!search.over) await askAt(path);
    };
    await Promise.all(Array.from({ length: MOST_AT_ONCE }, work));
    search.over = true;
  }
  void run();
  return search;
}
