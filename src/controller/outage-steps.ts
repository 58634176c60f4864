import { timeText } from '../durations.ts';
import { isOfOutage } from '../history/store/admission.ts';
import { type Gap, gapSince } from '../history/store/gap.ts';
import type { Outage } from '../history/store/outage.ts';
import { firstBack, firstNodeBack, readySince } from '../history/store/steps.ts';
import type { Collected } from './collector.ts';
import type { TermContext } from './enforcement.ts';

/** Follows when the proxy, the engines and the nodes go away and come back. */
export class OutageSteps {
  engineWasAway = false;
  readonly #context: TermContext;
  /** The tester's count at the last look. */
  #misses = 0;
  #reachedAt = 0;
  #proxyAway = false;
  /** What came back before this time is no step of the outage. */
  #notBefore = 0;

  constructor(context: TermContext) {
    this.#context = context;
  }

  begin(watchedAt: number): void {
    this.engineWasAway = false;
    this.#notBefore = watchedAt;
  }

  /** From the last test that reached the proxy to the next that does. */
  proxyGap(current: Outage | undefined, watchedAt: number, testedAt: number): Gap[] {
    const { misses, latest } = this.#context.tester;
    const reached = this.#context.enforcement.engines.every(({ name }) => latest.get(name)?.reached);
    const missed = !reached || this.#proxyAway || misses !== this.#misses;
    this.#reachedAt ||= watchedAt;
    const gaps = missed ? [gapSince(this.#reachedAt, 'proxy-unreachable')] : [];
    if (missed && current) current.proxyBackAt = reached ? timeText(Date.now()) : undefined;
    this.#misses = misses;
    this.#proxyAway = !reached;
    if (reached) this.#reachedAt = testedAt;
    return gaps;
  }

  /** The controller is often the last to come back, so the times are taken from those who were there. */
  async note(outage: Outage, { engines }: Collected, withNodes: boolean): Promise<void> {
    const { api, view, enforcement, records } = this.#context;
    const start = Math.max(Date.parse(outage.resumed?.lastAt ?? outage.lastInForceAt), this.#notBefore);
    const before = [outage.firstNodeAt, outage.proxyBackAt, outage.engineBackAt].join();
    if (withNodes) outage.firstNodeAt ??= await firstNodeBack(api, start);
    const proxies = view.proxyPods.flatMap((pod) => readySince(pod) ?? []);
    if (!this.#proxyAway) outage.proxyBackAt = firstBack(proxies, start) ?? outage.proxyBackAt;
    const healthySince = (name: string): number[] =>
      engines.filter((each) => each.name === name && each.state === 'healthy').map(({ since }) => Date.parse(since));
    const backAt = enforcement.engines.map(({ name }) => firstBack(healthySince(name), start) ?? '');
    const wasAway = this.engineWasAway || outage.firstNodeAt !== undefined || outage.tallies.some(isOfOutage);
    const seenAt = backAt.sort().at(-1) || outage.engineBackAt || timeText(Date.now());
    if (wasAway) outage.engineBackAt = enforcement.answering ? seenAt : undefined;
    if ([outage.firstNodeAt, outage.proxyBackAt, outage.engineBackAt].join() !== before)
      records.history?.changed(outage);
  }
}
