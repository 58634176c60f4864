import pino from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Delivery } from '../../src/proxy/delivery.ts';
import { Engine } from '../../src/proxy/engine.ts';
import { startEngine } from '../support/engine.ts';
import { ca } from '../support/pki.ts';
import { bytesOf, systemPod } from '../support/reviews.ts';

test('a request that cannot be delivered while probes succeed fails after three tries, and opens no rule', async () => {
  const webhook = await startEngine();
  const engine = new Engine(
    { name: 'policy', url: webhook.url },
    { log: pino({ enabled: false }), proxyNamespace: 'x' },
  );
  onTestFinished(() => engine.close());
  engine.setTarget({ urls: [webhook.url], trust: { ca: ca.cert }, paths: [] });
  await expect.poll(() => engine.state).toBe('healthy');
  const send = vi.spyOn(engine.endpoints[0], 'send');

  const review = systemPod();
  const envelope = { apiVersion: review.apiVersion, uid: review.request.uid };
  // The HTTP client refuses to write this header, so every try ends undelivered, as a failed connect does.
  const request = { path: '/', headers: ['not a name', ''], body: bytesOf(review), envelope };
  const ending = await new Promise((resolve) => {
    const listener = { answered: resolve, unavailable: () => resolve('unavailable'), failed: resolve };
    new Delivery(engine, request, listener).attempt();
  });

  expect(ending).toMatchObject({ ok: false, kind: 'connect', delivered: false });
  expect(send).toHaveBeenCalledTimes(3);
  expect(engine.state).toBe('healthy');
  expect(webhook.calls).toEqual([]);
});
