import { describe, expect, test } from 'vitest';
import type { Json, Reply } from './api.ts';
import { blackstart, blackstartJson, helmApply, succeeded } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { type EngineDriver, FORBIDDEN, FORBIDDEN_BY_GENERATED_POLICY } from './driver.ts';
import { timesMutated, waitForDenial } from './enforcement.ts';
import { shareCluster } from './fixtures.ts';
import {
  commit,
  countProtected,
  deleteNamespace,
  doctorsErrors,
  expectEnforcedAndWritable,
  followAdvice,
  helmUninstall,
  installFor,
  readConfigurations,
  setReleased,
  valuesFor,
  waitForProtection,
} from './handover.ts';
import { LocalKubelet, withNamespaceController } from './local-kubelet.ts';
import { pod } from './objects.ts';
import { installGatekeeperStandIn, installKyvernoStandIn } from './stand-ins.ts';
import { admitted, keepSubmittingForbiddenPods, keepWriting } from './traffic.ts';

export interface Stage {
  cluster: Cluster;
  engine: EngineDriver;
}

/** One pod create, with the times at which it was sent and answered. */
interface Create extends Reply {
  from: number;
  to: number;
}

async function create({ api }: Cluster, name: string, labels: Json, dryRun: boolean): Promise<Create> {
  const from = performance.now();
  const reply = await api.create(pod('shop', name, { labels, spec: { schedulerName: 'none' } }), { dryRun });
  return { ...reply, from, to: performance.now() };
}

const isWrong = ({ status, body }: Reply): boolean => status !== 201 || timesMutated(body) !== 1;

/** Has an engine protected or handed back, under dry runs that are sent back to back. */
async function handOver({ cluster }: Stage, protectedAfter: boolean, act: () => Promise<unknown>) {
  const from = performance.now();
  const samplers = [1, 2].map(() => keepWriting(cluster, () => create(cluster, 'sample', {}, true), 0));
  await act();
  if (protectedAfter) await waitForProtection(cluster);
  else await expect.poll(async () => (await readConfigurations(cluster)).mirrors).toEqual([]);
  const soFar = samplers.map(({ replies }) => replies.length);
  await expect
    .poll(() => samplers.every(({ replies }, index) => replies.length > (soFar[index] as number) + 10))
    .toBe(true);
  const samples = (await Promise.all(samplers.map((each) => each.stop()))).flat() as Create[];
  expect(samples.filter(({ status }) => status !== 201)).toEqual([]);
  const wrong = samples.filter(isWrong);
  const missed = wrong.filter(({ body }) => timesMutated(body) === 0).length;
  const lengthMs = wrong.length && Math.max(...wrong.map(({ to }) => to)) - Math.min(...wrong.map((each) => each.from));
  const figures = {
    to: protectedAfter ? 'parked' : 'unparked',
    samples: samples.length,
    missed,
    repeated: wrong.length - missed,
  };
  return { from, to: performance.now(), figures: { ...figures, lengthMs: Math.round(lengthMs) } };
}

/** What a configuration's owner can see of it. */
async function asOwnersSeeThem(cluster: Cluster): Promise<Json[]> {
  const { mirrors, others } = await readConfigurations(cluster);
  return [...mirrors, ...others].map(({ metadata: { name, labels, annotations, managedFields }, webhooks }) => ({
    name,
    labels,
    annotations,
    webhooks,
    managedByBlackstart: managedFields.some(({ manager }: Json) => manager === 'blackstart'),
  }));
}

/** Releases in even rounds and adopts in odd ones. The commands do that once, and then the controller alone. */
async function toggle({ cluster, engine }: Stage, round: number): Promise<void> {
  if (round < 2) succeeded(await blackstart(cluster, round === 0 ? 'release' : 'adopt', engine.name));
  else await setReleased(cluster, engine.name, round % 2 === 0);
}

function policyKinds({ options }: Cluster): string {
  const sorts = options.inPlace ? ['validating', 'mutating'] : ['validating'];
  return sorts.flatMap((sort) => [`${sort}admissionpolicybindings`, `${sort}admissionpolicies`]).join();
}

/** Gatekeeper is left alone until it no longer copies its webhook's selectors into the policies that it generates. */
async function takeGatekeepersStep({ cluster, engine }: Stage): Promise<void> {
  const values = { syncVAPEnforcementScope: false };
  expect((await blackstartJson(cluster, 'status')).problems.join()).toContain(JSON.stringify(values));
  expect((await blackstart(cluster, 'init')).stderr).toMatch(/is left alone while .*syncVAPEnforcementScope: false/s);
  const refusal = await blackstartJson(cluster, 'adopt', engine.name, '--force');
  expect(refusal).toMatchObject({ code: 1, changes: [{ values }] });
  expect(await countProtected(cluster)).toBe(0);
  await commit(engine, refusal.changes);
}

/**
 * Every way in and out, one after another in a cluster that has the engine and `shop`. Each of `rounds` hands it back and
 * protects it once. In place no pod may be mutated other than once. With mirrors it prints for how long some were.
 */
export function testHandoverAndLeaving(stage: () => Stage, rounds: number): void {
  test('from before helm install until after helm uninstall, no write fails and no verdict changes', async () => {
    const { cluster, engine } = stage();
    const before = await asOwnersSeeThem(cluster);
    const forbidden = [keepSubmittingForbiddenPods(cluster, 'shop')];
    const steady = keepWriting(cluster, (index) => create(cluster, `steady-${index}`, {}, false), 100);
    const labelled = keepWriting(cluster, () => create(cluster, 'labelled', { 'blackstart.io/parked': '' }, true), 200);
    const goesOn = async () => {
      const soFar = labelled.replies.length;
      await expect.poll(() => labelled.replies.length).toBeGreaterThan(soFar + 3);
    };

    await goesOn();
    const handovers = [
      await handOver(stage(), true, async () => {
        await installFor(cluster, engine);
        if (engine.name === 'gatekeeper') await takeGatekeepersStep(stage());
      }),
    ];
    if (engine.name === 'gatekeeper') {
      // Only from here: with or without Blackstart, an audit pod that starts deletes the generated bindings for a moment.
      await waitForDenial(cluster, FORBIDDEN_BY_GENERATED_POLICY, /ValidatingAdmissionPolicy/);
      forbidden.push(keepSubmittingForbiddenPods(cluster, 'shop', FORBIDDEN_BY_GENERATED_POLICY));
    }
    await goesOn();
    for (let round = 0; round < 2 * rounds; round++) {
      handovers.push(await handOver(stage(), round % 2 === 1, () => toggle(stage(), round)));
      if (!cluster.options.inPlace) await goesOn();
    }
    expect(await blackstartJson(cluster, 'adopt', engine.name, '--check')).toMatchObject({ code: 0 });
    handovers.push(await handOver(stage(), false, async () => succeeded(await helmUninstall(cluster))));
    await goesOn();

    const figures = handovers.map((each) => each.figures);
    const creates = [...(await steady.stop()), ...(await labelled.stop())] as Create[];
    if (cluster.options.inPlace) {
      console.log(
        `${handovers.length} handovers under ${figures.reduce((sum, each) => sum + each.samples, creates.length)} creates`,
      );
      expect([...figures.filter(({ missed, repeated }) => missed + repeated > 0), ...creates.filter(isWrong)]).toEqual(
        [],
      );
    } else console.table(figures);
    const outside = creates.filter(({ from, to }) => !handovers.some((each) => to > each.from && from < each.to));
    expect(creates.filter(({ status }) => status !== 201)).toEqual([]);
    expect(outside.filter(isWrong)).toEqual([]);
    const refusals = (await Promise.all(forbidden.map((traffic) => traffic.stop()))).flat();
    expect(admitted(refusals)).toEqual([]);
    expect(Math.min(outside.length, refusals.length)).toBeGreaterThan(30);
    expect(await asOwnersSeeThem(cluster)).toEqual(before);
  });

  test('an upgrade that drops the adopted engine is refused, and changes nothing', async () => {
    const { cluster, engine } = stage();
    await installFor(cluster, engine);
    const other = { name: 'other', service: { namespace: 'other', name: 'other' } };
    expect((await helmApply(cluster, valuesFor(engine, { engines: [other] }))).code).toBe(1);
    expect(await blackstartJson(cluster, 'adopt', engine.name, '--check')).toMatchObject({ code: 0 });
    await expectEnforcedAndWritable(cluster, engine);
  });

  test("after the namespace is deleted, doctor's advice and uninstall's leave nothing behind", async () => {
    const { cluster, engine } = stage();
    const forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
    await deleteNamespace(cluster);
    const [error] = await doctorsErrors(cluster);
    await followAdvice(cluster, engine, error.fix);
    await expectEnforcedAndWritable(cluster, engine);
    expect(admitted(await forbidden.stop())).toEqual([]);
    expect(await doctorsErrors(cluster)).toEqual([]);

    const { stdout } = succeeded(await blackstart(cluster, 'uninstall'));
    succeeded(await cluster.kubectl(...stdout.slice(stdout.indexOf('kubectl ')).trim().split(' ').slice(1)));
    const kinds = `mutatingwebhookconfigurations,${policyKinds(cluster)},clusterroles,clusterrolebindings`;
    expect(succeeded(await cluster.kubectl('get', kinds, '--output=name')).stdout).not.toContain('blackstart');
  });

  test("after all of the chart is deleted by force, tenants' policy is in force, and release restores the rest", async () => {
    const { cluster, engine } = stage();
    const before = await asOwnersSeeThem(cluster);
    await installFor(cluster, engine);
    const forbidden = keepSubmittingForbiddenPods(cluster, 'shop');
    await expect.poll(async () => JSON.stringify((await readConfigurations(cluster)).mirrors)).toContain('to-engine.');
    // First the rights, so that the controller can put nothing back.
    const kinds = `clusterrolebindings,clusterroles,${policyKinds(cluster)}`;
    succeeded(await cluster.kubectl('delete', kinds, '--selector=app.kubernetes.io/name=blackstart'));
    succeeded(
      await cluster.kubectl('-n', 'blackstart', 'delete', 'deployments,pods', '--all', '--force', '--grace-period=0'),
    );
    await deleteNamespace(cluster);
    await expectEnforcedAndWritable(cluster, engine);

    succeeded(await blackstart(cluster, 'release', engine.name));
    await waitForDenial(cluster, FORBIDDEN, engine.denial, 'kube-system');
    succeeded(await blackstart(cluster, 'uninstall'));
    await expect.poll(() => asOwnersSeeThem(cluster)).toEqual(before);
    expect(admitted(await forbidden.stop())).toEqual([]);
  });

  test('the engine can be uninstalled first', async () => {
    const { cluster, engine } = stage();
    await installFor(cluster, engine);
    succeeded(await engine.uninstall());
    await expect.poll(async () => (await readConfigurations(cluster)).mirrors).toEqual([]);
    await expect.poll(async () => (await create(cluster, 'free', FORBIDDEN, true)).status).toBe(201);
    succeeded(await helmUninstall(cluster));
    const left = await cluster.kubectl('get', 'clusterroles,clusterrolebindings', '--output=name');
    expect(succeeded(left).stdout).not.toMatch(new RegExp(`blackstart|${engine.name}(?!.*(hook|crds|label))`));
  });
}

export function testHandoverWithStandIns(inPlace: boolean): void {
  describe.each([
    ['Kyverno', installKyvernoStandIn, 25],
    ['Gatekeeper', installGatekeeperStandIn, 3],
  ])("with %s's habits", (_name, install, rounds) => {
    let stage: Stage;
    shareCluster({ ...withNamespaceController, inPlace }, async (cluster) => {
      await cluster.createNamespace('shop');
      stage = { cluster, engine: await install(cluster) };
      new LocalKubelet(cluster);
    });
    testHandoverAndLeaving(() => stage, inPlace ? rounds : 1);
  });
}
