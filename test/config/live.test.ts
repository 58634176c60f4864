import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { digestOf, Reloader } from '../../dist/config/reload.js';
import { reviewPath } from '../../src/wire/route.ts';
import { PathKeys, secretFor, subjectOf } from '../../src/wire/secret.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { spawnCli } from '../support/cli.ts';
import { startEngine } from '../support/engine.ts';
import { leaf } from '../support/pki.ts';
import { configFileFor, startServe } from '../support/proxy.ts';
import { review } from '../support/reviews.ts';

// The built Reloader, because its parser's thread runs a built file. The test says when it polls.
const beats = vi.hoisted(() => []);
vi.mock('../../dist/heartbeat.js', () => ({ beatAfter: () => new Promise((resolve) => beats.push(resolve)) }));

const ENGINES = [{ url: 'https://127.0.0.1:1' }];
const withRule = (file, name) =>
  JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), rules: [{ name, namespaces: [name] }] });

/** Each config is known by the name of its last rule. `polled` resolves with what the next polls applied or reported. */
async function following() {
  const file = configFileFor(ENGINES);
  const texts = Object.fromEntries(['old', 'new', 'newer'].map((name) => [name, withRule(file, name)]));
  const save = (name) => writeFileSync(file, texts[name]);
  save('old');
  const reloader = await Reloader.open(file, (config) => config.rules.at(-1).name);
  const live = { text: undefined, inTouch: false };
  const events = [];
  reloader.live = () => live;
  beats.length = 0;
  void reloader.follow({ apply: (name) => events.push(name), failed: (message) => events.push(message) });
  onTestFinished(() => reloader.stop());
  const polled = async () => {
    for (let polls = 0; polls < 3; polls++) {
      beats.pop()();
      await expect.poll(() => beats.length, { interval: 2 }).toBe(1);
    }
    return events.splice(0);
  };
  const publish = (name, inTouch = true) => Object.assign(live, { text: texts[name] ?? name, inTouch });
  return { save, publish, polled };
}

test('the ConfigMap wins over a file that lags, and the file changes nothing by catching up', async () => {
  const { save, publish, polled } = await following();
  publish('old');
  expect(await polled()).toEqual([]);
  publish('newer');
  expect(await polled()).toEqual(['newer']);
  for (const name of ['new', 'newer']) {
    save(name);
    expect(await polled()).toEqual([]);
  }
});

test('a bad ConfigMap is reported once, and does not bring back the stale file', async () => {
  const { publish, polled } = await following();
  publish('new');
  await polled();
  publish('engines: []\nrulez: []');
  expect(await polled()).toEqual([expect.stringContaining('unknown key "rulez"')]);
  publish('new');
  expect(await polled(), 'so that the error is cleared').toEqual(['new']);
});

test('out of touch, the last ConfigMap stays until the file changes, and wins again when it is back', async () => {
  const { save, publish, polled } = await following();
  publish('new');
  await polled();
  publish('new', false);
  expect(await polled()).toEqual([]);
  save('newer');
  expect(await polled()).toEqual(['newer']);
  publish('new');
  expect(await polled()).toEqual(['new']);
});

describe('with --config-map', () => {
  const flagsFor = (server) => ['--config-map', 'blackstart', '--kubeconfig', server.kubeconfig()];

  test('the proxy boots on its file, and follows its own ConfigMap once the API server answers', async () => {
    const [server, engine] = await Promise.all([startApiServer(), startEngine({ running: false })]);
    const file = configFileFor([{ url: engine.url }], { rules: [{ name: 'shop', namespaces: ['shop'] }] });
    const text = withRule(file, 'bank');
    for (const [name, config] of Object.entries({ another: withRule(file, 'farm'), blackstart: text }))
      server.store.put('configmaps', { metadata: { namespace: 'blackstart', name }, data: { 'config.yaml': config } });
    server.intercept = () => refusal(403, 'not yet');
    const proxy = await startServe(file, { flags: flagsFor(server) });
    const signed = { engine: 'policy', policy: 'fail', path: '/validate' };
    const route = reviewPath({ ...signed, secret: secretFor(new PathKeys(leaf.key).at(1), subjectOf(signed)) });
    const admitted = () =>
      Promise.all(
        ['shop', 'bank'].map(async (namespace) => (await proxy.send(review({ namespace }), { route })).allowed),
      );
    expect(await admitted()).toEqual([true, false]);
    expect((await proxy.status()).configDigest).toBe(digestOf(readFileSync(file, 'utf8')));
    server.intercept = (_call, proceed) => proceed();
    await expect.poll(async () => (await proxy.status()).configDigest).toBe(digestOf(text));
    expect(await admitted()).toEqual([false, true]);
  });

  test.each(['serve', 'controller'])('%s exits if it cannot listen', async (command) => {
    const [server, { port, url }] = await Promise.all([startApiServer(), startEngine()]);
    const file = configFileFor([{ url }], { admin: { host: '127.0.0.1', port } });
    const running = spawnCli([command, '--config', file, ...flagsFor(server)]);
    onTestFinished(() => running.stop('SIGKILL'));
    expect(await running.exited).toBe(1);
    expect(running.stderr).toContain('already in use');
  });
});
