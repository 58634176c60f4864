import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Body, LARGE_BYTES, slices } from '../../src/wire/body.ts';

test('a body is its chunks in order, whatever size was expected and when', () => {
  const step = fc.oneof(fc.uint8Array({ maxLength: 20 }), fc.nat(100));
  const property = fc.property(fc.array(step), (steps) => {
    const body = new Body();
    for (const each of steps) typeof each === 'number' ? body.expect(each) : body.add(Buffer.from(each));
    expect(body.bytes()).toEqual(Buffer.concat(steps.filter((each) => typeof each !== 'number')));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('slices are bounded, and the last holds the rest', () => {
  expect([...slices(Buffer.alloc(2 * LARGE_BYTES + 1))].map(({ length }) => length)).toEqual([
    LARGE_BYTES,
    LARGE_BYTES,
    1,
  ]);
});
