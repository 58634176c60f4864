import type { EngineConfig } from '../config/config.ts';
import { ENGINE_KINDS } from '../engines/kinds.ts';
import { isParkedByLabel } from '../engines/parking.ts';
import type { ParkingHazard, ParkingPlace } from '../engines/types.ts';
import { declarerOf, isAsWanted, parkingPlaces, setParking, whyNotParkable } from '../installation/parking.ts';
import { disown } from '../kube/ownership.ts';
import { assess } from '../plan/assess.ts';
import { ignoreRuleFor } from '../plan/gitops.ts';
import { keptByController } from '../plan/mirrors.ts';
import { managedWebhooks, needsMirror, type Pair } from '../plan/source.ts';
import { present } from '../text.ts';
import type { TermContext } from './enforcement.ts';
import { type Failed, WorkItems } from './loop.ts';

const POLL_MS = 1000;
/** An engine's ConfigMap is not watched, and with no webhooks nothing else shows that it has been unparked. */
const RESYNC_MS = 30_000;
/** An upgrade undoes parking once. A tool that does so this often is correcting drift. */
const MOST_PARKINGS = 3;
const PARKINGS_WITHIN_MS = 3_600_000;

const recent = (times: readonly number[] = []): number[] => times.filter((at) => Date.now() - at < PARKINGS_WITHIN_MS);

/** `hold` neither begins to protect an engine nor stops. */
export type Intent = 'protect' | 'hold' | 'withdraw';

/** What the task that keeps the mirrors has found. */
export interface MirrorFindings {
  /** By engine: why no plan fits. */
  oversized: ReadonlyMap<string, string>;
  /** Whether every replica of the proxy is known to be of this release, and so knows its parking. */
  proxyIsCurrent: boolean;
}

interface EngineState {
  hazard?: ParkingHazard | 'unread';
  /** Why it is not parked, if that needs a person. */
  obstacle?: string;
  /** Whether it was seen parked. It was adopted then, if only by an earlier release. */
  wasParked?: boolean;
  /** When each place was parked, since the last `blackstart adopt`. */
  parkings: Map<string, number[]>;
  adoptedAt?: string;
  /** Set once it has been given up on, until the next `blackstart adopt`. */
  contested?: string;
  last?: { basis: string; nextAt: number };
}

/** Decides which engines are to be protected, and parks and unparks those whose entries are in mirrors. */
export class Adoption {
  readonly #context: TermContext;
  readonly #mirrors: () => MirrorFindings;
  readonly #changed: () => void;
  readonly #items: WorkItems;
  readonly #states = new Map<string, EngineState>();

  constructor(context: TermContext, mirrors: () => MirrorFindings, on: { changed(): void; failed: Failed }) {
    this.#context = context;
    this.#mirrors = mirrors;
    this.#changed = on.changed;
    this.#items = new WorkItems(on.failed);
    for (const { name, type } of context.config.engines)
      this.#states.set(name, { hazard: ENGINE_KINDS[type].parkingHazard && 'unread', parkings: new Map() });
  }

  intentFor({ name }: EngineConfig): Intent {
    const { view } = this.#context;
    const { hazard } = this.#stateOf(name);
    if (view.isReleased(name) || this.#mirrors().oversized.has(name) || (hazard !== 'unread' && hazard?.cure))
      return 'withdraw';
    return hazard || !this.#isAskedFor(name) ? 'hold' : 'protect';
  }

  /** Whether an engine is to be protected, and nothing that needs a person is in the way. */
  isDue(engine: EngineConfig): boolean {
    const { name } = engine;
    const possible = this.#context.view.policy !== 'missing' && !this.#stateOf(name).obstacle;
    return possible && this.#isAskedFor(name) && this.intentFor(engine) !== 'withdraw';
  }

  /** Why an engine that was asked for is left unprotected. */
  whyLeftAlone({ name }: EngineConfig): string | undefined {
    const { hazard, obstacle } = this.#stateOf(name);
    if (!this.#isAskedFor(name)) return undefined;
    if (hazard === 'unread' || !hazard?.cure) return this.#mirrors().oversized.get(name) ?? obstacle;
    return `${hazard.cause}. ${hazard.cure.heading} Give its chart ${JSON.stringify(hazard.cure.values)}`;
  }

  get warnings(): string[] {
    const leftAlone = this.#context.config.engines.flatMap((engine) =>
      present(this.whyLeftAlone(engine)).map((why) => `engine "${engine.name}" is not protected: ${why}`),
    );
    return [...leftAlone, ...this.#items.errors.map((error) => `adoption: ${error}`)];
  }

  async run(): Promise<number> {
    const { config, view } = this.#context;
    const { pairs } = view;
    const items = config.engines.flatMap((engine) => {
      const own = pairs.filter((pair) => pair.engine === engine);
      const basis = this.#basisOf(engine, own);
      const { last } = this.#stateOf(engine.name);
      const isDue = last?.basis !== basis || performance.now() >= last.nextAt;
      if (!isDue || !own.some(({ source }) => source) || !own.every(keptByController)) return [];
      return { key: basis, work: () => this.#reconcile(engine, own, basis) };
    });
    await this.#items.run(items);
    return POLL_MS;
  }

  #stateOf(engine: string): EngineState {
    return this.#states.get(engine) as EngineState;
  }

  #isAskedFor(engine: string): boolean {
    const { config, view } = this.#context;
    return (
      !view.isReleased(engine) &&
      Boolean(config.adopt.automatic || view.adoptedAt(engine) || this.#stateOf(engine).wasParked)
    );
  }

  /** All that the next step depends on, as far as it is watched. */
  #basisOf(engine: EngineConfig, pairs: readonly Pair[]): string {
    const { view } = this.#context;
    return JSON.stringify([
      [engine.name, view.adoptedAt(engine.name), view.isReleased(engine.name), view.policy, view.parkedPolicies],
      pairs.flatMap(({ source, mirror }) => [source, mirror].map((each) => each?.metadata.resourceVersion)),
      view.deploymentsBeside(engine).map(({ metadata }) => metadata.generation),
      [this.#mirrors().oversized.has(engine.name), this.#proxyIsReady(engine)],
    ]);
  }

  /** An engine that has been parked before need not be healthy: its upgrade may be what has unparked it. */
  #proxyIsReady({ name }: EngineConfig): boolean {
    const { tester } = this.#context;
    const { reached, healthy } = tester.latest.get(name) ?? {};
    const works = healthy || (reached && this.#stateOf(name).wasParked && !tester.cutOff(name));
    return Boolean(works) && this.#mirrors().proxyIsCurrent;
  }

  async #reconcile(engine: EngineConfig, pairs: readonly Pair[], basis: string): Promise<void> {
    const { api, view } = this.#context;
    const state = this.#stateOf(engine.name);
    const before = this.intentFor(engine);
    state.wasParked ||= pairs.some(needsMirror);
    const hazard = await ENGINE_KINDS[engine.type].parkingHazard?.(api, engine, pairs.flatMap(managedWebhooks));
    state.hazard = hazard;
    const intent = this.intentFor(engine);
    if (intent !== before) this.#changed();

    const parks = intent === 'protect' && view.policy === 'unserved';
    const places = await parkingPlaces(api, engine, pairs, parks);
    const due = places.filter((place) => !isAsWanted(place, parks) && this.#mayChange(place, engine, parks));
    state.obstacle = parks && due.length > 0 ? await this.#obstacleTo(engine, due) : undefined;
    for (const place of places) {
      if (!due.includes(place) || state.obstacle) await disown(api, place.collection, place.object);
      // An engine may have been released while it was being looked at.
      else if (this.intentFor(engine) === intent) await this.#change(engine, place, parks);
    }
    state.last = { basis, nextAt: performance.now() + (hazard && !hazard.cure ? POLL_MS : RESYNC_MS) };
  }

  #mayChange(place: ParkingPlace, engine: EngineConfig, parks: boolean): boolean {
    const { view, config } = this.#context;
    // Parking that the engine's values hold is undone only when nothing else would enforce its policies.
    if (declarerOf(place)) return this.#mirrors().oversized.has(engine.name);
    const intent = this.intentFor(engine);
    if (intent === 'withdraw') return true;
    if (intent === 'hold' || !this.#proxyIsReady(engine)) return false;
    // Once it is unparked, its entries go in place.
    if (!parks) return view.policy === 'present';
    const statuses = assess(view.pairs, config).filter((each) => each.engine === engine.name && each.exists);
    return statuses.every(({ mirrored, problems }) => mirrored && !problems.stale);
  }

  async #obstacleTo(engine: EngineConfig, due: readonly ParkingPlace[]): Promise<string | undefined> {
    const { api, view } = this.#context;
    const state = this.#stateOf(engine.name);
    const adoptedAt = view.adoptedAt(engine.name);
    if (state.adoptedAt !== adoptedAt) Object.assign(state, { adoptedAt, parkings: new Map(), contested: undefined });
    for (const { what, object } of due) {
      const ignore = ignoreRuleFor(object);
      if (ignore && recent(state.parkings.get(what)).length >= MOST_PARKINGS)
        state.contested = `${ignore.tool} keeps undoing the parking of ${what}. Add ${JSON.stringify(ignore.rule)} to its ${ignore.where}, and run \`blackstart adopt ${engine.name}\``;
    }
    return state.contested ?? whyNotParkable(api, engine, view.configurations);
  }

  async #change(engine: EngineConfig, place: ParkingPlace, parks: boolean): Promise<void> {
    const { api, log } = this.#context;
    const { parkings } = this.#stateOf(engine.name);
    await setParking(api, place, parks);
    log.info({ engine: engine.name, object: place.what }, parks ? 'parked' : 'unparked');
    if (!parks || place.selectors.some(isParkedByLabel)) return;
    parkings.set(place.what, [...recent(parkings.get(place.what)), Date.now()]);
  }
}
