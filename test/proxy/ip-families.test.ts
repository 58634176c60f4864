import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, Server } from 'node:net';
import { networkInterfaces } from 'node:os';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hostAndPort } from '../../src/addresses.ts';
import { issueLeaf } from '../../src/certificates/issue.ts';
import { connectFault } from '../../src/engines/transport.ts';
import { endpointUrls } from '../../src/objects/endpoints.ts';
import { runCli } from '../support/cli.ts';
import { startEngine } from '../support/engine.ts';
import { tempFolder } from '../support/folder.ts';
import { needsIpv6 } from '../support/ipv6.ts';
import { callBothWays, twice } from '../support/link.ts';
import { ca } from '../support/pki.ts';
import { startPair, startProxy } from '../support/proxy.ts';
import { review } from '../support/reviews.ts';

vi.mock('node:os', async (original) => {
  const os = await original();
  return { ...os, networkInterfaces: vi.fn(os.networkInterfaces) };
});

const NAME = 'policy.engines.svc';
const tls = issueLeaf(ca, ['127.0.0.1', '::1', NAME]);
const onBoth = (address) => ({ listen: { port: 0, ...address }, admin: { port: 0, ...address } });

async function accepts(host, port) {
  const socket = connect({ host, port });
  const accepted = await once(socket, 'connect').then(Boolean, () => false);
  socket.destroy();
  return accepted;
}

describe('the listeners', () => {
  test.for([
    ['no host', undefined, ['127.0.0.1', '::1']],
    ['0.0.0.0', '0.0.0.0', ['127.0.0.1']],
    ['::1', '::1', ['::1']],
    ['[::1]', '[::1]', ['::1']],
  ])('with %s serve the families that it means', async ([, host, served], context) => {
    needsIpv6(context);
    const { url } = await startEngine();
    const { port, adminPort } = await startProxy([{ url }], onBoth({ host }), { ready: false });
    for (const from of ['127.0.0.1', '::1'])
      expect([await accepts(from, port), await accepts(from, adminPort)], from).toEqual(twice(served.includes(from)));
  });

  test('answer a review with no host', async () => {
    const { proxy } = await startPair({ config: onBoth() });
    expect((await proxy.send(review())).allowed).toBe(true);
  });

  test('fall back to IPv4 on a kernel without IPv6, unless the host is given', async () => {
    const { listen } = Server.prototype;
    const spy = vi.spyOn(Server.prototype, 'listen').mockImplementation(function (...args) {
      if (args[0].host !== '::') return listen.apply(this, args);
      process.nextTick(() => this.emit('error', Object.assign(new Error('no such family'), { code: 'EAFNOSUPPORT' })));
      return this;
    });
    onTestFinished(() => spy.mockRestore());
    const { proxy } = await startPair({ config: onBoth() });
    expect((await proxy.send(review())).allowed).toBe(true);
    await expect(startPair({ config: onBoth({ host: '::' }) })).rejects.toThrow(
      'cannot listen on [::]:0: no such family. Change listen.host, or leave it out',
    );
  });

  test.for(['127.0.0.1', '::1'])('do not settle for one family when the port is taken on %s', async (host, context) => {
    if (host === '::1') needsIpv6(context);
    const taken = createServer().listen(0, host);
    onTestFinished(() => taken.close());
    await once(taken, 'listening');
    const { port } = taken.address();
    await expect(startPair({ config: { listen: { port } } })).rejects.toThrow(`port ${port} is already in use`);
  });
});

describe.each([
  ['IPv4', '127.0.0.1'],
  ['IPv6', '::1'],
])('an %s engine', (addressType, host) => {
  function engineWith(context, pair) {
    if (addressType === 'IPv6') needsIpv6(context);
    return startEngine({ host, tls: pair });
  }

  test("is called from its EndpointSlice, under its Service's name", async (context) => {
    const { port, calls } = await engineWith(context, issueLeaf(ca, [NAME]));
    const [url] = endpointUrls([{ addressType, ports: [{ port }], endpoints: [{ addresses: [host] }] }], '');
    expect(await callBothWays(url, { ca: ca.cert, servername: NAME })).toMatchObject(twice({ ok: true }));
    expect(calls.map(({ req }) => req.socket.servername)).toEqual(twice(NAME));
    expect(calls[0].req.headers.host).toBe(hostAndPort(host, port));
  });

  test.for([undefined, '127.0.0.1', '[::1]'])(
    'is verified by address with serverName %s',
    async (servername, context) => {
      const { url, calls } = await engineWith(context, tls);
      expect(await callBothWays(url, { ca: ca.cert, servername })).toMatchObject(twice({ ok: true }));
      expect(calls.map(({ req }) => req.socket.servername)).toEqual(twice(false));
    },
  );

  test("is refused with another address's certificate", async (context) => {
    const { url } = await engineWith(context, issueLeaf(ca, ['127.0.0.2', '::2']));
    const cause = expect.stringContaining(`does not match ${host}`);
    expect(await callBothWays(url, { ca: ca.cert })).toMatchObject(twice({ kind: 'absent', cause }));
  });

  test('is absent once it stops', async (context) => {
    const { url, stop } = await engineWith(context, tls);
    stop();
    expect(await callBothWays(url, { ca: ca.cert })).toMatchObject(
      twice({ kind: 'absent', cause: 'connection refused' }),
    );
  });
});

describe('EADDRNOTAVAIL for an IPv6 address', () => {
  const error = Object.assign(new Error('connect'), { code: 'EADDRNOTAVAIL', address: 'fd00::7' });
  const own = (address, scopeid = 0) => ({ family: 'IPv6', address, scopeid });

  test.each([
    ['no IPv6 address', [], 'absent'],
    ['only loopback and link-local ones', [own('::1'), own('fe80::1', 2)], 'absent'],
    ['a usable one', [own('fd00::2')], 'local'],
  ])('on a node with %s', (_name, addresses, kind) => {
    for (const each of [error, new AggregateError([error])]) {
      networkInterfaces.mockReturnValueOnce({ eth0: addresses });
      expect(connectFault(each, false).kind).toBe(kind);
    }
  });
});

test('certs takes an IPv6 address in any notation, but no zone', async () => {
  const cwd = tempFolder();
  const hosts = ['[::1]', 'FD00::', 'fd00:0:0:0:0:0:0:a', '::ffff:10.0.0.1'];
  expect(await runCli(['certs', '--out=.', ...hosts.map((host) => `--host=${host}`)], { cwd })).toMatchObject({
    code: 0,
  });
  const certificate = new X509Certificate(readFileSync(`${cwd}/tls.crt`));
  for (const address of ['::1', 'fd00::', 'fd00::a', '::ffff:a00:1'])
    expect(certificate.checkIP(address)).toBe(address);
  expect((await runCli(['certs', '--host=fe80::1%eth0'], { cwd })).stderr).toContain('has a zone');
});
