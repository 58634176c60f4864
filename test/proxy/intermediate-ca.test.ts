import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { DAY_MS, issueLeaf } from '../../src/certificates/issue.ts';
import { toBase64 } from '../../src/objects/kinds.ts';
import { startCluster, startController, VALIDATING } from '../controller/support.ts';
import { issueAuthority, withChain } from '../support/chain.ts';
import { clientOf } from '../support/client.ts';
import { startEngine } from '../support/engine.ts';
import { tempFolder } from '../support/folder.ts';
import { callBothWays, twice } from '../support/link.ts';
import { ca } from '../support/pki.ts';
import { startPair } from '../support/proxy.ts';
import { review } from '../support/reviews.ts';

const root = issueAuthority('root');
const ours = issueAuthority('ours', root);
const sibling = issueAuthority('sibling', root);
const expired = issueAuthority('expired', root, { until: Date.now() - DAY_MS });
const leafOf = (issuer) => issueLeaf(issuer, ['127.0.0.1']);
const [ourLeaf, siblingLeaf] = [ours, sibling].map(leafOf);

const TRUSTED = [
  ['the intermediate, and a bare leaf', ours, ourLeaf],
  ['the intermediate, and a whole chain', ours, withChain(ourLeaf, ours, root)],
  ['the root, and a chain up to it', root, withChain(ourLeaf, ours)],
];
const REFUSED = [
  ["the intermediate, and its sibling's leaf", ours, withChain(siblingLeaf, sibling, root)],
  ["the intermediate, and its sibling's leaf that presents both", ours, withChain(siblingLeaf, sibling, ours, root)],
  ["the intermediate, and the root's own leaf", ours, withChain(leafOf(root), root)],
  ['an expired intermediate, and its leaf', expired, withChain(leafOf(expired), expired)],
];

describe("an engine's certificate", () => {
  const call = async (trusted, tls) => callBothWays((await startEngine({ tls })).url, { ca: trusted.cert });

  test.each(TRUSTED)('is trusted with %s', async (_name, trusted, tls) => {
    expect(await call(trusted, tls)).toMatchObject(twice({ ok: true }));
  });

  test.each(REFUSED)('is refused with %s', async (_name, trusted, tls) => {
    const cause = expect.stringContaining('TLS connection failed');
    expect(await call(trusted, tls)).toMatchObject(twice({ ok: false, kind: 'absent', cause }));
  });
});

async function send(proxy, connect) {
  const client = clientOf(proxy, connect);
  onTestFinished(() => client.close());
  return (await client.send(review())).allowed;
}

describe("a caller's certificate", () => {
  async function proxyTrusting({ cert }) {
    const clientCaFile = `${tempFolder({ 'ca.crt': cert })}/ca.crt`;
    return (await startPair({ config: { tls: { certFile: 'tls.crt', keyFile: 'tls.key', clientCaFile } } })).proxy;
  }

  test.each(TRUSTED)('is trusted with %s', async (_name, trusted, pair) => {
    expect(await send(await proxyTrusting(trusted), { ca: ca.cert, ...pair })).toBe(true);
  });

  test.each([...REFUSED, ['the intermediate, and none', ours, {}]])(
    'is refused with %s',
    async (_name, trusted, pair) => {
      await expect(send(await proxyTrusting(trusted), { ca: ca.cert, ...pair })).rejects.toHaveProperty('code');
    },
  );

  test('is refused once the intermediate expires under a running proxy', async () => {
    const proxy = await proxyTrusting(ours);
    expect(await send(proxy, { ca: ca.cert, ...ourLeaf })).toBe(true);
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 2 * DAY_MS });
    onTestFinished(() => vi.useRealTimers());
    await expect(send(proxy, { ca: ca.cert, ...ourLeaf })).rejects.toHaveProperty('code');
  });
});

describe('a supplied Secret whose ca.crt is an intermediate', () => {
  test('is served so that a caller who trusts only that gets through', async () => {
    const folder = tempFolder(withChain(ourLeaf, ours));
    const { proxy } = await startPair({ config: { tls: { certFile: `${folder}/cert`, keyFile: `${folder}/key` } } });
    expect(await send(proxy, { ca: ours.cert, allowPartialTrustChain: true })).toBe(true);
  });

  test("becomes the mirrors' caBundle", async () => {
    const cluster = await startCluster();
    const metadata = { namespace: 'blackstart', name: 'blackstart-tls' };
    cluster.store.put('secrets', { metadata, data: { 'ca.crt': toBase64(ours.cert) } });
    await startController(cluster);
    const bundle = () => cluster.store.get(VALIDATING, 'one-blackstart')?.webhooks[0].clientConfig.caBundle;
    await expect.poll(bundle).toBe(toBase64(ours.cert));
  });
});
