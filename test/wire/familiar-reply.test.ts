import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkReply, nestsWithin } from '../../src/wire/engine-reply.ts';
import { recognizeReply } from '../../src/wire/familiar-reply.ts';
import { readEnvelope } from '../../src/wire/review.ts';
import { Scanner } from '../../src/wire/scan.ts';
import { bytesOf, review } from '../support/reviews.ts';

const sent = review();
const request = bytesOf(sent);
const envelope = readEnvelope(request);
const { kind, apiVersion } = sent;
const response = { uid: envelope.uid, allowed: true };
const patch = btoa('[{"op":"add","path":"/a","value":1}]');
const replies = [
  { kind, apiVersion, response },
  { kind, apiVersion, response: { ...response, status: { metadata: {}, code: 200 } } },
  { ...sent, response },
  { ...sent, response: { ...response, patch, patchType: 'JSONPatch' } },
  { ...sent, response: { ...response, allowed: false, status: { message: 'no' } } },
].map(bytesOf);

test("Gatekeeper's allow and Kyverno's replies are known without parsing the request in them", () => {
  for (const reply of replies) expect(recognizeReply(reply, request, envelope)).toEqual(checkReply(reply, envelope));
});

test('nothing is claimed of a reply that the full check would not find', () => {
  const damage = [fc.constantFrom(...replies), fc.nat(), fc.nat(3), fc.string({ maxLength: 3 })];
  const property = fc.property(...damage, (reply, place, removed, added) => {
    const at = place % reply.length;
    const damaged = Buffer.concat([reply.subarray(0, at), Buffer.from(added), reply.subarray(at + removed)]);
    const check = recognizeReply(damaged, request, envelope);
    if (check) expect(checkReply(damaged, envelope)).toEqual(check);
  });
  fc.assert(property, { seed: 1, numRuns: 10_000 });
});

test.each([
  [9997, true],
  [9998, false],
])('an echo of an object with %i levels in it is one that the API server can read back: %s', (levels, readable) => {
  const nested = `"text":"\\"]]}}\\\\","a":${'['.repeat(levels)}${']'.repeat(levels)}`;
  const deep = request.toString().replace('"object":{', `"object":{${nested},`);
  const echo = Buffer.from(`${deep.slice(0, -2)},"response":${JSON.stringify(response)}}`);
  const check = checkReply(echo, envelope);
  expect(check.wellFormed).toBe(readable);
  expect(recognizeReply(echo, Buffer.from(deep), envelope)).toEqual(readable ? check : undefined);
});

test('levels are counted as the scanner counts them, whatever the strings hold', () => {
  const stringUnit = fc.constantFrom(...'"\\[]{}aé');
  const property = fc.property(fc.json({ stringUnit, depthSize: 'medium' }), fc.nat(4), (text, maxDepth) => {
    const json = Buffer.from(text);
    const scan = () => new Scanner(json).skip(maxDepth);
    if (nestsWithin(json, maxDepth)) scan();
    else expect(scan).toThrow('too deeply');
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
