import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ReplyBody } from '../../src/engines/call.ts';
import { LARGE_BYTES } from '../../src/wire/body.ts';
import { checkReply } from '../../src/wire/engine-reply.ts';
import { readEnvelope } from '../../src/wire/review.ts';
import { bytesOf, review } from '../support/reviews.ts';

const sent = review();
sent.request.object = { data: 'x'.repeat(LARGE_BYTES) };
const request = bytesOf(sent);
const envelope = readEnvelope(request);
const response = { uid: envelope.uid, allowed: true };
const echo = bytesOf({ ...sent, response });
const replies = [
  echo,
  request,
  bytesOf({ ...sent, response: { ...response, allowed: false, status: { message: 'no' } } }),
  bytesOf({ kind: sent.kind, apiVersion: sent.apiVersion, response }),
];

function received(reply, cuts) {
  const body = new ReplyBody(request);
  const edges = [0, ...cuts.toSorted((a, b) => a - b), reply.length];
  for (let index = 1; index < edges.length; index++) body.add(reply.subarray(edges[index - 1], edges[index]));
  return body;
}

test("a large echo is given back from the request's own memory", () => {
  const [repeated, ending] = received(echo, [100, 20_000]).parts();
  expect(repeated.buffer).toBe(request.buffer);
  expect(ending.toString()).toBe(`,"response":${JSON.stringify(response)}}\n`);
});

test('a reply is given back and judged as it was sent, however it was cut up, damaged or broken off', () => {
  const nearEchosEnd = fc.integer({ min: request.length - 6, max: request.length + 4 });
  const place = fc.oneof(fc.nat(200), fc.nat(echo.length), nearEchosEnd);
  const damage = fc.tuple(place, fc.constantFrom(0, 1, 2, echo.length), fc.string({ maxLength: 2 }));
  const property = fc.property(
    fc.constantFrom(...replies),
    damage,
    fc.array(place),
    (whole, [at, lost, added], cuts) => {
      const reply = Buffer.concat([whole.subarray(0, at), Buffer.from(added), whole.subarray(at + lost)]);
      const body = received(reply, cuts);
      expect(body.size).toBe(reply.length);
      expect(Buffer.concat(body.parts()).equals(reply)).toBe(true);
      expect(body.check(envelope)).toEqual(checkReply(reply, envelope));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});
