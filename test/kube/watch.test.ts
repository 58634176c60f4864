import { once } from 'node:events';
import { createServer } from 'node:https';
import { expect, onTestFinished, test } from 'vitest';
import { KubeApi } from '../../src/kube/api.ts';
import { Watch } from '../../src/kube/watch.ts';
import { endpointUrls } from '../../src/objects/endpoints.ts';
import { kubeconfigFor } from '../support/kubeconfig.ts';
import { leaf } from '../support/pki.ts';

const item = (name) => ({ metadata: { name, resourceVersion: '7' } });

/** A real API server cannot be made to go silent or expire a version on cue. This one pages by one item. */
async function watching(names, options) {
  const fake = { names, watches: [], refusing: false };
  const server = createServer(leaf, (request, response) => {
    const query = new URL(request.url, 'https://api').searchParams;
    const at = Number(query.get('continue'));
    const metadata = { resourceVersion: '1', continue: at + 1 < fake.names.length ? `${at + 1}` : '' };
    if (fake.refusing) response.writeHead(503).end('{"message":"restarting"}');
    else if (query.has('watch')) fake.watches.push({ response, from: query.get('resourceVersion') });
    else response.end(JSON.stringify({ items: [item(fake.names[at])], metadata }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const api = await KubeApi.connect({ kubeconfig: kubeconfigFor(`https://127.0.0.1:${server.address().port}`) });
  const watch = new Watch(api, '/api/v1/pods', { changed() {}, ...options });
  onTestFinished(() => {
    watch.stop();
    server.close().closeAllConnections();
  });
  await expect.poll(() => fake.watches).not.toEqual([]);
  const sees = (expected) => expect.poll(() => watch.items.map(({ metadata }) => metadata.name)).toEqual(expected);
  return { fake, watch, sees, stream: fake.watches[0].response };
}

const event = (type, object) => `${JSON.stringify({ type, object })}\n`;

test('it pages, follows events that arrive in pieces, and resumes where a watch ended', async () => {
  const { fake, sees, stream } = await watching(['a', 'b']);
  await sees(['a', 'b']);
  const added = event('ADDED', item('c'));
  stream.write(event('DELETED', item('a')) + added.slice(0, 9));
  await sees(['b']);
  stream.end(added.slice(9));
  await sees(['b', 'c']);
  await expect.poll(() => fake.watches.map(({ from }) => from)).toEqual(['1', '7']);
});

test.each([
  ['a 410', (stream) => stream.write(event('ERROR', { code: 410, message: 'too old' }))],
  ['a reset', (stream) => stream.destroy()],
  ['rubbish', (stream) => stream.write('<html>\n')],
  ['silence', (stream) => stream.flushHeaders(), { seconds: 1 }],
])('it lists again after %s', async (_name, disturb, options) => {
  const { fake, sees, stream } = await watching(['a'], options);
  fake.names = ['b'];
  disturb(stream);
  await sees(['b']);
});

test('it keeps what it knew while the server is away, and says why', async () => {
  const { fake, watch, sees, stream } = await watching(['a']);
  fake.refusing = true;
  stream.destroy();
  await expect.poll(() => watch.error).toBe('restarting');
  await sees(['a']);
  fake.refusing = false;
  await expect.poll(() => watch.error).toBeUndefined();
});

test('ready endpoints are used, and terminating ones only when none is ready', () => {
  const slice = (...endpoints) => ({
    addressType: 'IPv6',
    ports: [
      { name: 'metrics', port: 1 },
      { name: 'https', port: 2 },
    ],
    endpoints,
  });
  const [ready, terminating, starting] = [{}, { ready: false, serving: true }, { ready: false }].map(
    (conditions, n) => ({ addresses: [`::${n}`], conditions }),
  );
  expect(endpointUrls([slice(ready, terminating), slice(ready)], 'https')).toEqual(['https://[::0]:2']);
  expect(endpointUrls([slice(terminating, starting)], 'https')).toEqual(['https://[::1]:2']);
});
