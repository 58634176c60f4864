import { describe, expect, test } from 'vitest';
import { allows, answer, denies, startEngine } from '../support/engine.ts';
import { startPair, startProxy } from '../support/proxy.ts';
import { bytesOf, review, systemPod } from '../support/reviews.ts';

describe('with a healthy engine', () => {
  test('request and reply pass byte for byte', async () => {
    const reply =
      '{ "response": {"allowed":true,"uid":"u"}, "big":9007199254740993,\n"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}';
    const { engine, proxy } = await startPair({
      behave: (call) => (call.review.request.uid === 'u' ? call.res.end(reply) : allows(call)),
    });
    const body = bytesOf(review({ uid: 'u' }))
      .toString()
      .replace('"web:1"', '"\\u003cé","n":9007199254740993, "f":1.0');
    expect(await proxy.post('/policy/fail/validate', body)).toMatchObject({ status: 200, text: reply });
    expect(engine.calls[0].body.toString()).toBe(body);
    expect(await proxy.metric('blackstart_requests_total', { outcome: 'passed' })).toBe(1);
    expect(await proxy.metric('blackstart_engine_duration_seconds_count')).toBe(1);
  });

  test.each([
    ['repeats the request', (echo) => echo],
    ['strays from the request half way', (echo) => echo.replace('middle', 'centre')],
  ])('a large reply that %s passes byte for byte', async (_how, alter) => {
    const sent = review({ uid: 'u' });
    sent.request.object = { data: `${'é'.repeat(100_000)}middle${'x'.repeat(200_000)}` };
    const reply = alter(JSON.stringify({ ...sent, response: { uid: 'u', allowed: true } }));
    const { proxy } = await startPair({
      behave: (call) => (call.review.request.uid === 'u' ? call.res.end(reply) : allows(call)),
    });
    expect(await proxy.post('/policy/fail/validate', bytesOf(sent))).toMatchObject({ status: 200, text: reply });
  });

  test('each scrape counts every review so far, once', async () => {
    const { proxy } = await startPair();
    let sent = 0;
    for (const upTo of [3, 150, 151]) {
      for (; sent < upTo; sent++) await proxy.post('/policy/fail/validate', bytesOf(review()));
      for (const name of ['requests_total', 'request_duration_seconds_count', 'engine_duration_seconds_count'])
        expect(await proxy.metric(`blackstart_${name}`)).toBe(sent);
    }
  });

  test.each([
    ['/policy/fail/vpol/a/b?timeout=10s', '/vpol/a/b?timeout=10s'],
    ['/policy/ignore/a%2Fb//c/?x=%20', '/a%2Fb//c/?x=%20'],
    ['/policy/fail?timeout=3s', '/?timeout=3s'],
    ['/policy/fail', '/'],
  ])('%s goes on as %s', async (route, path) => {
    const { engine, proxy } = await startPair();
    await proxy.post(route, bytesOf(review()));
    expect(engine.calls[0].req.url).toBe(path);
  });

  test('the engine gets the exact content type and tracing, but no compression or credentials', async () => {
    const { engine, proxy } = await startPair();
    const headers = { 'accept-encoding': 'gzip', authorization: 'Bearer x', traceparent: '00-1-2-01' };
    await proxy.post('/policy/fail/v', bytesOf(review()), { headers });
    const seen = engine.calls[0].req.headers;
    expect(seen).toMatchObject({ 'content-type': 'application/json', traceparent: '00-1-2-01' });
    expect(Object.keys(seen)).not.toContain('accept-encoding');
    expect(Object.keys(seen)).not.toContain('authorization');
  });

  test.each(['fail', 'ignore'])('a denial in kube-system stands on a %s route', async (policy) => {
    const { proxy } = await startPair({ behave: denies });
    const response = await proxy.send(systemPod(), { route: `/policy/${policy}/v` });
    expect(response).toMatchObject({ allowed: false, status: { message: 'policy says no' } });
  });

  test('a denial that the API server would discard is restated, even on an ignore route', async () => {
    const { engine, proxy } = await startPair();
    engine.behave = answer({ allowed: false, status: { message: 'secret=1 is immutable', code: 'x' } });
    const response = await proxy.send(systemPod(), { route: '/policy/ignore/v' });
    expect(response).toMatchObject({
      allowed: false,
      status: { code: 503, message: expect.stringContaining('secret=1') },
    });
    expect(response.status.message).not.toContain('immutable');
    expect(JSON.stringify(proxy.logs)).not.toContain('secret=1');
  });

  test.each(['v1', 'v1beta1'])('a %s patch passes', async (version) => {
    const patch = Buffer.from('[{"op":"add","path":"/a","value":1}]').toString('base64');
    const { proxy } = await startPair({ behave: answer({ patch, patchType: 'JSONPatch' }) });
    expect(await proxy.send(review({ apiVersion: `admission.k8s.io/${version}` }))).toMatchObject({
      allowed: true,
      patch,
    });
  });

  test('engines are independent, and a rule can be kept to one', async () => {
    const [up, a, b] = [
      await startEngine({ behave: denies }),
      await startEngine({ running: false }),
      await startEngine({ running: false }),
    ];
    const engines = Object.entries({ up, a, b }).map(([name, { url }]) => ({ name, url }));
    const proxy = await startProxy(engines, { rules: [{ name: 'shop', namespaces: 'shop', engines: 'a' }] });
    expect((await proxy.send(review(), { route: '/up/fail' })).status.message).toBe('policy says no');
    expect((await proxy.send(review(), { route: '/a/fail' })).allowed).toBe(true);
    expect((await proxy.send(review(), { route: '/b/fail' })).status.message).toContain('engine "b" is unavailable');
  });

  test("keep-alive outlasts the API server's 90 s", async () => {
    const { proxy } = await startPair();
    const { headers } = await proxy.post('/policy/fail', bytesOf(review()));
    expect(Number(/timeout=(\d+)/.exec(headers['keep-alive'])[1])).toBeGreaterThan(90);
  });
});

describe('what is not a review for a known engine', () => {
  const truncated = bytesOf(review()).subarray(0, 400);
  const brokenInside = bytesOf(review()).toString().replace('"web:1"', 'web:1');
  test.each([
    ['/nobody/fail/v', bytesOf(review()), 404, 'unknown engine \\"nobody\\"'],
    ['/policy/maybe/v', bytesOf(review()), 404, '<fail|ignore>'],
    ['/policy/fail/v', '', 400, 'ends too early'],
    ['/policy/fail/v', truncated, 400, 'ends too early'],
    ['/policy/ignore/v', brokenInside, 400, 'malformed JSON at byte'],
    ['/policy/fail/v', '{"kind":"Pod"}', 400, 'kind is not AdmissionReview'],
    ['/policy/fail/v', '{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1"}', 400, 'request is missing'],
    ['/policy/fail/v', '['.repeat(1_000_000), 400, 'nested too deeply'],
  ])('gets a 4xx that names the cause (%#)', async (route, body, status, cause) => {
    const { proxy } = await startPair();
    expect(await proxy.post(route, body)).toMatchObject({ status, text: expect.stringContaining(cause) });
    expect(await proxy.metric('blackstart_requests_total', { outcome: 'invalid' })).toBe(1);
    expect((await proxy.admin('/metrics')).text).not.toContain('nobody');
    expect((await proxy.send(review())).allowed).toBe(true);
  });
});
