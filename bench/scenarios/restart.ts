import { setTimeout as sleep } from 'node:timers/promises';
import type { Boot } from '../restart/morning.ts';
import { type Sandbox, startSandbox } from '../restart/sandbox.ts';
import { DIALLING, SET_UPS, TENANTS_LIMIT_SECONDS, type Variant } from '../restart/variants.ts';
import { atMost, type Row, type Scenario, type Target } from '../support/result.ts';
import { medians, shuffled } from '../support/statistics.ts';

export const RESTART = {
  setUp: 'Set-up',
  dialling: 'API server dials',
  cni: "CNI's pod, s",
  node: 'Node Ready, s',
  engine: 'Engine Ready, s',
  range: 'Its range, s',
  tenants: "Tenants' pods, s",
};

const DIALLINGS = Object.keys(DIALLING) as Variant['dialling'][];
/** With exemptions the tenants' wait depends on the exact length of the night, so no other morning may delay those. */
const FIRST_ORDER = ['exempt', 'blackstart', 'none'] as const;
/** Between two evenings, so that one morning is over when the next is due. */
const STAGGER_SECONDS = 15;
/** After this long, Blackstart's controller takes its Lease over at once, as it does after a real night. */
const SHORT_NIGHT_SECONDS = 60;

/** One cluster's nights and mornings. */
class Restarts {
  readonly sandbox: Sandbox;
  readonly boots: Boot[] = [];
  readonly nightSeconds: number[] = [];
  /** In the first morning. Null if they took longer than the limit. */
  tenants: number | null = null;
  #eveningAt = 0;

  constructor(sandbox: Sandbox) {
    this.sandbox = sandbox;
  }

  async evening(): Promise<void> {
    await this.sandbox.ask('evening');
    this.#eveningAt = performance.now();
  }

  async morningAfter(seconds: number): Promise<void> {
    await this.sandbox.ask('night');
    await sleep(Math.max(this.#eveningAt + seconds * 1000 - performance.now(), 0));
    this.nightSeconds.push((performance.now() - this.#eveningAt) / 1000);
    this.boots.push(await this.sandbox.ask('morning'));
  }

  async endDay(): Promise<void> {
    if (this.boots.length === 1) this.tenants = await this.sandbox.ask('tenants');
    await this.sandbox.ask('day');
    await this.evening();
  }
}

async function longNight(all: Restarts[], seconds: number): Promise<void> {
  for (const each of all) {
    await each.evening();
    await sleep(Math.min(STAGGER_SECONDS, seconds / 20) * 1000);
  }
  const backingOff: Promise<void>[] = [];
  for (const each of all) {
    await each.morningAfter(seconds);
    // Waiting for the tenants' controllers to retry takes no CPU, so the next morning goes ahead.
    if (each.sandbox.variant.setUp === 'exempt') backingOff.push(each.endDay());
    else await each.endDay();
  }
  await Promise.all(backingOff);
}

const tenths = (seconds: number): number => Number(seconds.toFixed(1));
const tenantsText = ({ tenants }: Restarts): string => tenants?.toFixed(1) ?? `more than ${TENANTS_LIMIT_SECONDS}`;

function rangeOf(values: number[], digits: number): string {
  return `${Math.min(...values).toFixed(digits)} to ${Math.max(...values).toFixed(digits)}`;
}

function rowOf(restarts: Restarts): Row {
  const { sandbox, boots } = restarts;
  const { cni, node, engine } = medians(boots);
  const engines = boots.map((boot) => boot.engine);
  return {
    [RESTART.setUp]: SET_UPS[sandbox.variant.setUp],
    [RESTART.dialling]: DIALLING[sandbox.variant.dialling],
    [RESTART.cni]: tenths(cni),
    [RESTART.node]: tenths(node),
    [RESTART.engine]: tenths(engine),
    [RESTART.range]: rangeOf(engines, 1),
    [RESTART.tenants]: tenantsText(restarts),
  };
}

function targetsOf({ none, exempt, blackstart }: Record<(typeof FIRST_ORDER)[number], Restarts>): Target[] {
  const where = `(${DIALLING[blackstart.sandbox.variant.dialling]})`;
  const engineMs = ({ boots }: Restarts): number => medians(boots).engine * 1000;
  const { tenants, boots } = blackstart;
  const lag = tenants === null ? undefined : tenants - (boots[0] as Boot).engine;
  return [
    atMost(1.05, `Node to engine Ready ${where}`, {
      ours: engineMs(blackstart),
      theirs: engineMs(none),
      unit: 'ms',
      whose: 'the time with no webhooks',
    }),
    {
      measure: `Node to tenants' pods ${where}`,
      target: 'sooner than with exemptions',
      figure: `${tenantsText(blackstart)} against ${tenantsText(exempt)} s`,
      met: tenants !== null && tenants < (exempt.tenants ?? Number.POSITIVE_INFINITY),
    },
    {
      measure: `Engine Ready to tenants' pods ${where}`,
      target: 'at most 3 s',
      figure: lag === undefined ? 'not seen' : `${lag.toFixed(1)} s`,
      met: lag !== undefined && lag <= 3,
    },
  ];
}

/** The clusters spend the same long night at zero nodes, and then take their mornings one at a time. */
export const restart: Scenario = async (rig, { seconds = 600, rounds = 5 }) => {
  const all = FIRST_ORDER.flatMap((setUp) =>
    DIALLINGS.map((dialling) => new Restarts(startSandbox(rig, { setUp, dialling }))),
  );
  // The way to spare the CNI its wait, and so only of use where packets are dropped.
  const onHost = new Restarts(startSandbox(rig, { setUp: 'host', dialling: 'dropped' }));
  all.push(onHost);
  try {
    const [node] = await Promise.all(all.map(({ sandbox }) => sandbox.installed()));
    await longNight(all, seconds);
    const order = shuffled(all);
    for (let round = 1; round < rounds; round++) {
      for (const each of order) {
        await each.morningAfter(Math.min(seconds, SHORT_NIGHT_SECONDS));
        await each.endDay();
      }
    }
    const groups = DIALLINGS.map((dialling) => {
      const find = (setUp: Variant['setUp']) =>
        all.find(({ sandbox: { variant } }) => variant.setUp === setUp && variant.dialling === dialling) as Restarts;
      return { none: find('none'), exempt: find('exempt'), blackstart: find('blackstart') };
    });
    const firstNights = all.map(({ nightSeconds }) => nightSeconds[0] as number);
    return {
      node,
      rows: [...groups.flatMap((group) => Object.values(group)), onHost].map(rowOf),
      targets: groups.flatMap(targetsOf),
      notes: [
        `The tenants' times are of one morning, after ${rangeOf(firstNights, 0)} s at zero nodes. The others are medians of ${rounds}.`,
      ],
    };
  } finally {
    await Promise.all(all.map(({ sandbox }) => sandbox.stop()));
  }
};
