import { expect, test } from 'vitest';
import { CA_LIFETIME_MS, DAY_MS, issueCa, issueLeaf } from '../../src/certificates/issue.ts';
import { certificatesIn } from '../../src/certificates/read.ts';
import { needsNewCa, nextServing, OVERLAP_MS } from '../../src/certificates/rotation.ts';
import { ca } from '../support/pki.ts';

const now = Date.now();
const host = 'blackstart.blackstart.svc';

function step(serving, more) {
  const state = { ca, serving, host, published: true, now, ...more };
  const { bundle, renew } = nextServing(state);
  return { ...(renew ? issueLeaf(state.ca, [state.host], { now: state.now }) : serving), bundle };
}

const first = step({ cert: '', key: '', bundle: '' });
const signedBy = ({ cert }, authority) => certificatesIn(cert)[0].verify(certificatesIn(authority.cert)[0].publicKey);

test('a leaf is kept until its half life, and renewed then', () => {
  expect(signedBy(first, ca)).toBe(true);
  expect(step(first, { now: now + 182 * DAY_MS })).toEqual(first);
  expect(step(first, { now: now + 183 * DAY_MS })).toMatchObject({
    cert: expect.not.stringContaining(first.cert),
    bundle: first.bundle,
  });
});

test('a CA is replaced at its half life, or if it is damaged', () => {
  expect(needsNewCa(ca, now + 0.49 * CA_LIFETIME_MS)).toBe(false);
  expect(needsNewCa(ca, now + 0.51 * CA_LIFETIME_MS)).toBe(true);
  expect(needsNewCa({ ...ca, key: first.key }, now)).toBe(true);
});

test('a new CA joins the bundle, then signs once it is published, and the old one leaves an hour later', () => {
  const next = issueCa();
  const joined = step(first, { ca: next, published: false });
  expect(joined).toEqual({ ...first, bundle: ca.cert + next.cert });

  const switched = step(joined, { ca: next });
  expect(signedBy(switched, next)).toBe(true);
  expect(step(switched, { ca: next, now: now + OVERLAP_MS - 2000 })).toEqual({ ...switched, bundle: joined.bundle });
  expect(step(switched, { ca: next, now: now + OVERLAP_MS + 2000 })).toEqual({ ...switched, bundle: next.cert });
});

test('a leaf that expired while the cluster was off is replaced without waiting', () => {
  const next = issueCa();
  expect(signedBy(step(first, { ca: next, published: false, now: now + 400 * DAY_MS }), next)).toBe(true);
});
