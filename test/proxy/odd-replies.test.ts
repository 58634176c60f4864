import { describe, expect, test } from 'vitest';
import { onlyPoison } from '../support/engine.ts';
import { ODD_DENIALS, UNDECODABLE_DENIALS } from '../support/odd-replies.ts';
import { startPair } from '../support/proxy.ts';
import { systemPod } from '../support/reviews.ts';

describe.each(['fail', 'ignore'])('on a %s route', (policy) => {
  const sendTo = async (behave) => {
    const { engine, proxy } = await startPair({ behave: onlyPoison(behave) });
    const send = () => proxy.send(systemPod({ name: 'poison' }), { route: `/policy/${policy}/v` });
    return { engine, proxy, send, response: await send() };
  };

  test.each(Object.entries(ODD_DENIALS))('a denial %s is passed on', async (_name, behave) => {
    const { engine, proxy, send, response } = await sendTo(behave);
    expect(response).toMatchObject({ allowed: false, status: { message: 'policy says no' } });
    expect(await proxy.metric('blackstart_requests_total', { outcome: 'passed' })).toBe(1);
    // Once its habit is known, it is asked only once.
    const before = engine.calls.length;
    expect((await send()).status.message).toBe('policy says no');
    expect(engine.calls).toHaveLength(before + 1);
  });

  test.each(Object.entries(UNDECODABLE_DENIALS))('a denial %s is restated', async (_name, behave) => {
    const { proxy, response } = await sendTo(behave);
    expect(response).toMatchObject({
      allowed: false,
      status: { code: 503, message: expect.stringMatching(/denied this request.*It said: policy says no$/) },
    });
    expect(await proxy.metric('blackstart_requests_total', { outcome: 'failed_closed' })).toBe(1);
  });

  test('a redirect is denied, since a denial may lie behind it', async () => {
    const { response } = await sendTo(({ res }) => res.writeHead(307, { location: '/elsewhere' }).end());
    expect(response).toMatchObject({ allowed: false, status: { message: expect.stringContaining('HTTP 307') } });
  });
});
