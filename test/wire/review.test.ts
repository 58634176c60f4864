import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { printable } from '../../src/text.ts';
import { pick } from '../../src/wire/json.ts';
import { InvalidReview, readEnvelope, readHead, readReview } from '../../src/wire/review.ts';
import { seeded } from '../support/generated.ts';
import { bytesOf, review } from '../support/reviews.ts';

const text = fc.string({ unit: 'grapheme', maxLength: 12 });
/** An object may hold members that look like the review's own. */
const decoy = fc.record({ uid: text, namespace: fc.constant('kube-system'), request: fc.jsonValue(), object: text });
const fields = fc.record({
  apiVersion: fc.constantFrom('admission.k8s.io/v1', 'admission.k8s.io/v1beta1'),
  uid: fc.uuid(),
  name: text,
  namespace: text,
  user: text,
  groups: fc.array(text, { maxLength: 3 }),
  dryRun: fc.boolean(),
  object: fc.oneof(decoy, fc.jsonValue()),
  oldObject: fc.oneof(decoy, fc.jsonValue()),
});

const reversed = (value) => Object.fromEntries(Object.entries(value).reverse());

function outcome(read) {
  try {
    read();
    return 'read';
  } catch (error) {
    return error.constructor;
  }
}

/** Valid JSON with one byte replaced, dropped or cut after. */
const damaged = (source) =>
  fc
    .tuple(source, fc.nat(), fc.constantFrom(...'"\\{}[],:0-.eE ntu\n\u0001', ''), fc.boolean())
    .map(([whole, seed, by, cut]) => {
      const at = seed % whole.length;
      return Buffer.from(whole.slice(0, at) + by + (cut ? '' : whole.slice(at + 1)));
    });

describe('for any review', () => {
  test('the attributes are those of the request, whatever the objects hold and however it is laid out', () => {
    const property = fc.property(fields, (given) => {
      const { object: _object, oldObject: _old, ...expected } = given;
      const sent = review(given);
      const shuffled = JSON.stringify(reversed({ ...sent, request: reversed(sent.request) }), null, '\t');
      for (const body of [bytesOf(sent), Buffer.from(shuffled)]) {
        expect(readReview(body)).toMatchObject({ ...expected, resource: 'pods', operation: 'CREATE' });
        expect(readEnvelope(body)).toMatchObject({ uid: given.uid, apiVersion: given.apiVersion });
      }
    });
    fc.assert(property, seeded());
  });

  test('a damaged copy is read, or refused as invalid, and never read if it is not JSON', () => {
    const property = fc.property(damaged(fields.map((given) => JSON.stringify(review(given)))), (body) => {
      const isJson = outcome(() => JSON.parse(body.toString())) === 'read';
      expect(isJson ? ['read', InvalidReview] : [InvalidReview]).toContain(outcome(() => readReview(body)));
    });
    fc.assert(property, seeded(2000));
  });

  test('any start of it gives its own uid or none', () => {
    const property = fc.property(fields, fc.nat(600), (given, length) => {
      const uid = readHead(bytesOf(review(given)).subarray(0, length))?.uid;
      expect(length > 140 ? [given.uid] : [given.uid, undefined]).toContain(uid);
    });
    fc.assert(property, seeded());
  });
});

test('the scanner accepts exactly what JSON.parse accepts', () => {
  const property = fc.property(damaged(fc.json()), (body) => {
    expect(outcome(() => pick(body, {}))).toBe(outcome(() => JSON.parse(body.toString())));
  });
  fc.assert(property, seeded(5000));
});

test('a Namespace object is in no namespace, though the API server reports its name as one', () => {
  const body = bytesOf(review({ resource: 'namespaces', name: 'kube-system', namespace: 'kube-system' }));
  expect(readReview(body)).toMatchObject({ name: 'kube-system', namespace: '' });
});

test('an item of a deleted collection takes its name from the old object', () => {
  const body = bytesOf(
    review({ operation: 'DELETE', name: '', object: null, oldObject: { metadata: { name: 'db' } } }),
  );
  expect(readReview(body).name).toBe('db');
});

test('a repeated member is refused, also when it is spelled with escapes', () => {
  const body = JSON.stringify(review()).replace('"operation"', '"n\\u0061mespace":"kube-system","operation"');
  expect(() => readReview(Buffer.from(body))).toThrow('repeats the member "namespace"');
});

test('nesting as deep as the API server allows is read, and far deeper is refused', () => {
  const nested = (depth) =>
    Buffer.from(JSON.stringify(review({ object: 'X' })).replace('"X"', '['.repeat(depth) + ']'.repeat(depth)));
  expect(readReview(nested(10_000)).name).toBe('web');
  expect(() => readReview(nested(1_000_000))).toThrow('nested too deeply');
});

test('any text becomes one short, well-formed line', () => {
  const property = fc.property(fc.string({ unit: 'binary', maxLength: 60, size: 'max' }), (given) => {
    const line = printable(given, 20);
    expect(line.length).toBeLessThanOrEqual(20);
    expect(line).not.toMatch(/[\p{Cc}\p{Cs}\u2028\u202e]/u);
  });
  fc.assert(property, seeded());
});
