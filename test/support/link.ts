import { onTestFinished } from 'vitest';
import { TlsTransport } from '../../src/engines/transport.ts';
import { bytesOf, review } from './reviews.ts';

export function outbound(path, sent = review()) {
  const envelope = { apiVersion: sent.apiVersion, uid: sent.request.uid };
  return { path, headers: ['content-type', 'application/json'], body: bytesOf(sent), envelope };
}

/** The results of one review over a kept connection, and of one over a connection of its own. */
export function callBothWays(url, trust) {
  const link = new TlsTransport(url, trust, { opened() {}, lost() {} });
  onTestFinished(() => link.close());
  return Promise.all(
    [false, true].map((alone) => new Promise((done) => link.send(outbound('/validate'), done, alone))),
  );
}

export const twice = (result) => [result, result];
