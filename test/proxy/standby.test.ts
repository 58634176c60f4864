import { describe, expect, test } from 'vitest';
import { withParking } from '../../src/engines/parking.ts';
import { toBase64 } from '../../src/objects/kinds.ts';
import { Discovery } from '../../src/proxy/discovery.ts';
import { modeOf, SeenSources } from '../../src/verdict/mode.ts';
import { parseRoute } from '../../src/wire/route.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { configWith } from '../support/config.ts';
import { denies, FAULTS, onlyPoison, startEngine } from '../support/engine.ts';
import { ca } from '../support/pki.ts';
import { startProxy } from '../support/proxy.ts';
import { review, reviewOfSize } from '../support/reviews.ts';
import { configuration, parkedByLabel, registeredInPlace, webhook } from '../support/webhooks.ts';

const ROUTES = {
  mutating: { live: '/policy/fail/mutating', standby: '/policy/fail.standby.mutating/mutating' },
  validating: { live: '/policy/fail/validating', standby: '/policy/fail.standby.validating/validating' },
};

const seen = (parked, liveUntil = Number.POSITIVE_INFINITY, meetsLabelled = false) =>
  new SeenSources(
    ['mutating', 'validating'].flatMap((kind) =>
      [kind, 'both'].map((name) => ({ kind, path: `/${name}`, parked, meetsLabelled })),
    ),
    liveUntil,
  );
const byLabel = seen(true, undefined, true);
const half = new SeenSources(
  [true, false].map((parked) => ({ kind: 'mutating', path: '/mutating', parked })),
  Number.POSITIVE_INFINITY,
);

test.each([
  ['unparked', ROUTES.mutating.standby, 'stand-by', seen(false)],
  ['unparked', ROUTES.mutating.live, 'stand-by', seen(false)],
  ['unparked', ROUTES.validating.standby, 'overlap', seen(false)],
  ['unparked', ROUTES.validating.live, 'overlap', seen(false)],
  ['unparked', '/policy/fail/both', 'overlap', seen(false)],
  ['unparked', '/policy/fail.standby.mutating/both', 'stand-by', seen(false)],
  ['unparked', '/policy/fail.standby.validating/retired', 'stand-by', seen(false)],
  ['unparked', '/policy/fail/retired', 'enforce', seen(false)],
  ['unparked in a view that is behind the route', ROUTES.mutating.live, 'enforce', seen(false, -1)],
  ['parked by label', ROUTES.mutating.standby, 'enforce-unless-labelled', byLabel],
  ['parked by label', ROUTES.mutating.live, 'enforce-unless-labelled', byLabel],
  ['parked by label', ROUTES.validating.standby, 'enforce', byLabel],
  ['parked by label', ROUTES.validating.live, 'enforce', byLabel],
  ['parked by label', '/policy/fail/both', 'enforce', byLabel],
  ['parked by label', '/policy/fail.standby.mutating/retired', 'enforce-unless-labelled', byLabel],
  ['parked', ROUTES.mutating.standby, 'enforce', seen(true)],
  ['parked', ROUTES.mutating.live, 'enforce', seen(true)],
  ['parked', ROUTES.validating.standby, 'enforce', seen(true)],
  ['parked', ROUTES.validating.live, 'enforce', seen(true)],
  ['parked', '/policy/fail/both', 'enforce', seen(true)],
  ['parked', '/policy/fail.standby.mutating/retired', 'enforce', seen(true)],
  ['half parked', ROUTES.mutating.standby, 'stand-by', half],
  ['half parked', ROUTES.mutating.live, 'enforce', half],
  ['out of sight', ROUTES.mutating.standby, 'stand-by', undefined],
  ['out of sight', ROUTES.mutating.live, 'enforce', undefined],
  ['out of sight', ROUTES.validating.standby, 'overlap-unseen', undefined],
  ['out of sight', ROUTES.validating.live, 'enforce', undefined],
])('with its source %s, the duty at %s is %s', (_state, route, duty, sources) => {
  expect(modeOf(parseRoute(`${route}?timeout=10s`), sources, 0)).toBe(duty);
});

/** A proxy that follows one source of each kind, with no controller. */
async function startWatching({ parked, behave, config, form = {}, stored = (source) => source }) {
  const [server, engine] = await Promise.all([startApiServer(), startEngine({ behave })]);
  const service = { namespace: 'policy', name: 'policy' };
  server.store.put('services', { metadata: service, spec: { ports: [{ port: 443 }] } });
  const endpoints = [{ addresses: ['127.0.0.1'] }];
  const metadata = { ...service, labels: { 'kubernetes.io/service-name': service.name } };
  server.store.put('endpointslices', { metadata, ports: [{ port: engine.port }], endpoints });
  const park = (wanted) => {
    for (const kind of Object.keys(ROUTES)) {
      const clientConfig = { service: { ...service, path: `/${kind}` }, caBundle: toBase64(ca.cert) };
      const hook = webhook({ clientConfig, objectSelector: withParking({}, wanted), ...form });
      server.store.put(`${kind}webhookconfigurations`, stored(configuration('source', [hook]), kind));
    }
  };
  park(parked);
  const api = await server.connect();
  const configurations = { mutating: 'source', validating: 'source' };
  const proxy = await startProxy([{ service, configurations, serverName: 'localhost' }], config, {
    discover: (...args) => new Discovery(api, ...args),
  });
  const reaches = async (route, sent = review()) => {
    await proxy.send(sent, { route });
    return engine.calls.some(({ review: { request } }) => request.uid === sent.request.uid);
  };
  return { server, engine, proxy, park, reaches };
}

describe('on real sockets', () => {
  test('a standby mutating entry calls nothing until the proxy sees the source parked, and stops when it is not', async () => {
    const { proxy, park, reaches } = await startWatching({ parked: false });
    const sent = review();
    expect(await proxy.send(sent, { route: ROUTES.mutating.standby })).toEqual({
      uid: sent.request.uid,
      allowed: true,
    });
    expect(await reaches(ROUTES.mutating.standby)).toBe(false);
    expect(await proxy.metric('blackstart_requests_total', { outcome: 'standby' })).toBe(2);
    park(true);
    await expect.poll(() => reaches(ROUTES.mutating.standby)).toBe(true);
    park(false);
    await expect.poll(() => reaches(ROUTES.mutating.standby)).toBe(false);
    expect(await proxy.metric('blackstart_fail_open_total')).toBe(0);
  });

  test("a standby validating entry passes on the engine's denial", async () => {
    const { proxy } = await startWatching({ parked: false, behave: onlyPoison(denies) });
    expect(await proxy.send(review({ name: 'poison' }), { route: ROUTES.validating.standby })).toMatchObject({
      allowed: false,
    });
  });

  test('but refuses nothing on its own account until the source is parked', async () => {
    const config = { limits: { maxBody: '64Ki' } };
    const { proxy, park } = await startWatching({ parked: false, behave: onlyPoison(FAULTS.resets[0]), config });
    const verdicts = () =>
      Promise.all(
        [review({ name: 'poison' }), reviewOfSize(100_000)].map(
          async (each) => (await proxy.send(each, { route: ROUTES.validating.standby })).allowed,
        ),
      );
    expect(await verdicts()).toEqual([true, true]);
    expect(await proxy.metric('blackstart_fail_open_total')).toBe(0);
    park(true);
    await expect.poll(verdicts).toEqual([false, false]);
  });

  test('an object with the parking label is left to a source that it reaches to mutate, and is still validated', async () => {
    const { reaches } = await startWatching({ parked: true, form: parkedByLabel });
    const marked = { 'blackstart.io/parked': '' };
    const labelled = { metadata: { labels: marked } };
    expect(await reaches(ROUTES.mutating.live, review({ object: labelled }))).toBe(false);
    expect(await reaches(ROUTES.mutating.live, review({ operation: 'UPDATE', oldObject: labelled }))).toBe(false);
    expect(await reaches(ROUTES.validating.live, review({ object: labelled }))).toBe(true);
    for (const object of [{ metadata: { annotations: marked } }, { spec: { template: labelled } }])
      expect(await reaches(ROUTES.mutating.live, review({ object }))).toBe(true);
  });

  const inPlace = (source, kind) => {
    const engine = {
      name: 'policy',
      service: { namespace: 'policy', name: 'policy' },
      configurations: { [kind]: 'source' },
    };
    return registeredInPlace(configWith({ engines: [engine] }), source, { kind });
  };

  test.each([
    ['the controller has parked the source', { parked: true }],
    ['the entries are in place', { parked: false, stored: inPlace }],
    ['the entries are in place, beside parking by label', { parked: true, form: parkedByLabel, stored: inPlace }],
  ])('no label spares an object its mutation where %s', async (_name, how) => {
    const { reaches } = await startWatching(how);
    const labelled = { metadata: { labels: { 'blackstart.io/parked': '', 'blackstart.io/replaced': '' } } };
    expect(await reaches(ROUTES.mutating.live, review({ object: labelled }))).toBe(true);
    expect(await reaches(ROUTES.mutating.live, review({ operation: 'UPDATE', oldObject: labelled }))).toBe(true);
  });

  test('where the source cannot be seen, the route decides, and an unchecked validation is on record', async () => {
    const { server, proxy, reaches } = await startWatching({ parked: true, behave: onlyPoison(FAULTS.resets[0]) });
    server.intercept = () => refusal(500, 'away');
    server.dropConnections();
    await expect.poll(() => reaches(ROUTES.mutating.standby)).toBe(false);
    expect(await reaches(ROUTES.mutating.live)).toBe(true);
    await expect
      .poll(() => proxy.send(review({ name: 'poison' }), { route: ROUTES.validating.standby }))
      .toMatchObject({ allowed: true, auditAnnotations: { 'failed-open': 'true' } });
  });
});
