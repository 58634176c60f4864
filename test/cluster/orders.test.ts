import { describe, expect, test } from 'vitest';
import { blackstart, helmApply, succeeded } from './support/blackstart.ts';
import { shareCluster } from './support/fixtures.ts';
import {
  commit,
  deleteNamespace,
  doctorsErrors,
  expectEnforcedAndWritable,
  follow,
  followAdvice,
  helmUninstall,
  readConfigurations,
  valuesFor,
} from './support/handover.ts';
import { LocalKubelet, withNamespaceController } from './support/local-kubelet.ts';
import { installKyvernoStandIn } from './support/stand-ins.ts';
import { admitted, keepSubmittingForbiddenPods } from './support/traffic.ts';

/** What a cluster can hold: whether Blackstart runs, whether the engine is parked, and its mirrors. */
const STATES = {
  bare: { running: false, parked: false, mirrors: 'none' },
  adopted: { running: true, parked: true, mirrors: 'live' },
  released: { running: true, parked: false, mirrors: 'none' },
  stranded: { running: false, parked: true, mirrors: 'live' },
  blocked: { running: false, parked: false, mirrors: 'live' },
};
/** In these two, writes are refused. */
const BROKEN = ['stranded', 'blocked'];
const REFUSED = undefined;

/** Where each step leads. No step leads out of the table, so it holds every order, however long. */
// biome-ignore format: a table
const NEXT = {
  bare:     { install: 'adopted', adopt: REFUSED,   upgrade: 'bare',     release: 'bare',     uninstall: 'bare', delete: 'bare' },
  adopted:  {                     adopt: 'adopted', upgrade: 'adopted',  release: 'released', uninstall: 'bare', delete: 'stranded' },
  released: {                     adopt: 'adopted', upgrade: 'released', release: 'released', uninstall: 'bare', delete: 'bare' },
  stranded: { install: 'adopted', adopt: REFUSED,   upgrade: 'blocked',  release: 'bare',     uninstall: 'bare', delete: 'stranded' },
  blocked:  { install: 'adopted', adopt: REFUSED,   upgrade: 'blocked',  release: 'bare',     uninstall: 'bare', delete: 'blocked' },
};

/** Each starts on a bare cluster. One that ends in a refusal or with writes refused goes on by the advice given. */
const ORDERS = [
  'upgrade release uninstall delete adopt',
  'install upgrade release upgrade release adopt adopt release uninstall',
  'install release delete',
  'install delete adopt delete install delete',
  'install delete uninstall',
  'install delete release',
  'install delete upgrade adopt upgrade delete install delete upgrade',
  'install delete upgrade release',
  'install delete upgrade uninstall',
  'install uninstall',
];

function walk(order) {
  let state = 'bare';
  return order.split(' ').map((step) => {
    const [from, to] = [state, NEXT[state][step]];
    state = to ?? from;
    return { from, step, to: state, refused: to === REFUSED };
  });
}

test('the orders take every step from every state', () => {
  const taken = ORDERS.flatMap(walk).map(({ from, step }) => `${from} ${step}`);
  const all = Object.entries(NEXT).flatMap(([from, steps]) => Object.keys(steps).map((step) => `${from} ${step}`));
  expect(new Set(taken)).toEqual(new Set(all));
});

describe('on a real API server, with Helm', () => {
  let cluster, engine, kubelet, forbidden;

  shareCluster(withNamespaceController, async (started) => {
    cluster = started;
    await cluster.createNamespace('shop');
    // With no rule on cluster RBAC, a mirror that has lost its proxy lets the chart be installed again.
    engine = await installKyvernoStandIn(cluster, {
      policies: { 'guard-rbac': { deny: { guarded: 'true' }, classic: true } },
    });
    kubelet = new LocalKubelet(cluster);
    forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
  });

  /** Each throws with what a person would read. */
  const STEPS = {
    install: async () => succeeded(await helmApply(cluster, valuesFor(engine), '--disable-openapi-validation')),
    adopt: () => follow(cluster, engine, 'adopt'),
    upgrade: () => commit(engine, []),
    release: () => follow(cluster, engine, 'release'),
    delete: () => deleteNamespace(cluster),
    async uninstall() {
      const { code, stderr } = await helmUninstall(cluster);
      if (stderr.includes('not found')) succeeded(await blackstart(cluster, 'uninstall'));
      else if (code !== 0) throw new Error(kubelet.hookOutput);
    },
  };

  async function observe() {
    const { mirrors, others } = await readConfigurations(cluster);
    const paths = mirrors.flatMap(({ webhooks }) => webhooks).map(({ clientConfig }) => clientConfig.service.path);
    const kinds = [...new Set(paths.map((path) => (path.includes('standby') ? 'standby' : 'live')))];
    const { data } = await cluster.api.read('/api/v1/namespaces/kyverno/configmaps/kyverno');
    const parked = [data, others.map(({ webhooks }) => webhooks)].map((each) =>
      JSON.stringify(each).includes('blackstart.io/replaced'),
    );
    return {
      running: [true, false].find((each) => kubelet.is(each)),
      parked: parked.every((each) => each === parked[0]) ? parked[0] : 'half',
      mirrors: mirrors.length === 1 ? 'half' : kinds.join() || 'none',
    };
  }

  async function take({ step, to, refused }) {
    const refusal = await STEPS[step]().then(
      () => undefined,
      (error) => error.message,
    );
    expect(refusal, step).toEqual(refused ? expect.stringContaining('`blackstart ') : undefined);
    await expect.poll(observe, { message: `after ${step}` }).toEqual(STATES[to]);
    if (!BROKEN.includes(to)) await expectEnforcedAndWritable(cluster, engine);
    return refusal;
  }

  test.each(ORDERS)('%s', async (order) => {
    const steps = walk(order);
    let refusal;
    for (const step of steps) refusal = await take(step);
    const { to } = steps.at(-1);
    if (refusal || BROKEN.includes(to)) {
      const errors = await doctorsErrors(cluster);
      expect(errors).toHaveLength(Number(BROKEN.includes(to)));
      for (const { fix } of errors) await followAdvice(cluster, engine, fix);
    }
    await expect.poll(observe).toEqual(STATES.bare);
    await expectEnforcedAndWritable(cluster, engine);
    expect(admitted(forbidden.replies)).toEqual([]);
  });
});
