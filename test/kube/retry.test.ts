import { expect, onTestFinished, test } from 'vitest';
import { ApiError } from '../../src/kube/errors.ts';
import { Watch } from '../../src/kube/watch.ts';
import { kubeconfigFor } from '../support/kubeconfig.ts';
import { connect, startRecorder } from './support.ts';

const turnAway = (response, seconds, status = 429) =>
  response.writeHead(status, seconds === undefined ? {} : { 'retry-after': seconds }).end('{"message":"busy"}');

async function busyServer(seconds, { times = Number.POSITIVE_INFINITY, status } = {}) {
  const server = await startRecorder();
  server.answer = (response) => (server.seen.length > times ? response.end('{}') : turnAway(response, seconds, status));
  return { server, api: await connect(kubeconfigFor(server.url)) };
}

test.each([429, 503])('a write is sent again, whole, after a %i with Retry-After', async (status) => {
  const { server, api } = await busyServer('0', { times: 2, status });
  await api.patch('/thing', { a: 1 });
  expect(server.seen.map(({ body }) => body)).toEqual(Array(3).fill('{"a":1}'));
});

test.each([
  ['ten retries', '0', 429, 11],
  ['no Retry-After, as when a webhook denies with 429', undefined, 429, 1],
  ['a Retry-After that is not seconds', 'soon', 429, 1],
  ['a wait that would outlast the call', '41', 429, 1],
  ['a refusal that waiting cannot cure', '0', 403, 1],
])("the server's reason is passed on after %s", async (_name, seconds, status, tries) => {
  const { server, api } = await busyServer(seconds, { status });
  await expect(api.get('/thing')).rejects.toMatchObject({ status, message: 'busy' });
  expect(server.seen).toHaveLength(tries);
});

test('the tries share one deadline', async () => {
  const { server, api } = await busyServer('1');
  await expect(api.get('/thing', { timeoutMs: 1900 })).rejects.toBeInstanceOf(ApiError);
  expect(server.seen.length).toBeLessThanOrEqual(2);
});

test.each(['signal', 'fence'])('the %s ends the wait', async (kind) => {
  const { server, api } = await busyServer('3000');
  const stop = new AbortController();
  const { signal } = stop;
  const caller = kind === 'fence' ? api.fenced({ signal, holds: () => true }) : api;
  const failure = caller
    .get('/thing', { timeoutMs: 4e6, ...(kind === 'signal' && { signal }) })
    .catch((error) => error);
  await expect.poll(() => server.seen).toHaveLength(1);
  // By the end of another round trip the first refusal has been read.
  await api.get('/other').catch(() => {});
  stop.abort();
  expect((await failure).status).toBe(kind === 'fence' ? undefined : 0);
});

test('a fence that lapsed during the wait stops the next try', async () => {
  const { server, api } = await busyServer('0');
  const fenced = api.fenced({ signal: new AbortController().signal, holds: () => server.seen.length === 0 });
  await expect(fenced.patch('/thing', {})).rejects.toThrow('the right to call the API server has ended');
  expect(server.seen).toHaveLength(1);
});

const EVENT = { type: 'ERROR', object: { code: 429, message: 'busy', details: { retryAfterSeconds: 1 } } };

test.each([
  ['a status', (response) => turnAway(response, '1')],
  ['an event', (response) => response.end(`${JSON.stringify(EVENT)}\n`)],
])('a watch that gets 429 as %s says so, waits, and resumes with no new list', async (_name, refuse) => {
  const server = await startRecorder();
  const watchedAt = [];
  server.answer = (response, { url }) => {
    if (server.seen.length === 1) turnAway(response, '0');
    else if (!url.includes('watch=')) response.end('{"metadata":{"resourceVersion":"5"}}');
    else if (watchedAt.push(performance.now()) === 1) refuse(response);
    else response.flushHeaders();
  };
  const errors = [];
  const api = await connect(kubeconfigFor(server.url));
  const watch = new Watch(api, '/pods', { changed: () => errors.push(watch.error) });
  onTestFinished(() => watch.stop());
  await expect.poll(() => errors).toEqual([undefined, 'busy', undefined]);
  expect(server.seen.map(({ url }) => /resourceVersion=(\d)/.exec(url)?.[1] ?? 'list')).toEqual([
    'list',
    'list',
    '5',
    '5',
  ]);
  // A slow machine only makes the gap longer.
  expect(watchedAt[1] - watchedAt[0]).toBeGreaterThan(900);
});
