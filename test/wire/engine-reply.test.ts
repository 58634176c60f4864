import { expect, test } from 'vitest';
import { checkReply } from '../../src/wire/engine-reply.ts';
import { deny } from '../../src/wire/reply.ts';
import { timeAllowed } from '../../src/wire/route.ts';
import { bytesOf, replyTo, review } from '../support/reviews.ts';

const sent = review();
const envelope = { apiVersion: sent.apiVersion, uid: sent.request.uid };
const check = (response, outer = {}) => checkReply(bytesOf({ ...replyTo(sent, response), ...outer }), envelope);
const patch = btoa('[{"op":"add","path":"/a","value":1}]');

test.each([
  ['an allow', {}, true],
  ['a patch', { patch, patchType: 'JSONPatch' }, true],
  ['nulls, which Go reads as absent', { status: null, warnings: null, patch: null }, true],
  ['a denial', { allowed: false, status: { code: 403, message: 'no' } }, false],
  ['a reply with no verdict', { allowed: undefined }, false],
])('%s is passed on', (_name, response, allowed) => {
  expect(check(response)).toMatchObject({ wellFormed: true, allowed });
  expect(check(response, { request: sent.request })).toMatchObject({ wellFormed: true, allowed });
});

test.each([
  ['a verdict that is text', { allowed: 'false' }],
  ['a code that is text', { status: { code: '403' } }],
  ['a warning that is a number', { warnings: [1] }],
  ['a patch with no type', { patch }],
  ['a type with no patch', { patchType: 'JSONPatch' }],
  ['a patch that is not base64', { patch: '[]', patchType: 'JSONPatch' }],
  ['a patch that is not a list', { patch: btoa('{}'), patchType: 'JSONPatch' }],
  ['another kind', {}, { kind: 'Status' }],
  ['another version', {}, { apiVersion: 'admission.k8s.io/v1beta1' }],
  ['an echo that Go cannot decode', {}, { request: { userInfo: { groups: 'devs' } } }],
  ['no response', {}, { response: undefined }],
])('%s is not, since the API server would count it as a failed call', (_name, response, outer) => {
  expect(check(response, outer)).toEqual({ wellFormed: false, problem: expect.any(String) });
});

test('v1beta1 may leave out the kind and the uid', () => {
  const beta = { ...envelope, apiVersion: 'admission.k8s.io/v1beta1' };
  expect(checkReply(bytesOf({ response: { allowed: true } }), beta).wellFormed).toBe(true);
  expect(checkReply(bytesOf({ response: { allowed: true } }), envelope).wellFormed).toBe(false);
});

test("the proxy's own denial gives Flux no cue to delete, and client-go none to retry", () => {
  const { status } = JSON.parse(deny(envelope, 'field is immutable')).response;
  expect(status).toEqual({
    status: 'Failure',
    code: 503,
    reason: 'ServiceUnavailable',
    message: 'blackstart: field is unchangeable',
  });
});

test.each([
  ['?timeout=1s', 750],
  ['?timeout=11s', 10_000],
  ['?a=b&timeout=1m0s', 29_000],
  ['?timeout=soon', 9000],
  ['', 9000],
])('"%s" leaves the proxy %i ms', (query, ms) => {
  expect(timeAllowed(`/validate${query}`)).toBe(ms);
});
