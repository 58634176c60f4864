import { once } from 'node:events';
import { connect as connectTls, createSecureContext } from 'node:tls';
import { Agent, request } from 'undici';
import { expect, onTestFinished } from 'vitest';
import { sumMetric } from './metrics.ts';
import { ca } from './pki.ts';
import { bytesOf } from './reviews.ts';

/** One context for all connections, since making one costs as much as a handshake. */
const trusting = { secureContext: createSecureContext({ ca: ca.cert }) };

/** A TLS connection on which nothing has been sent. It lasts until the end of the test at most. */
export async function openConnection(port) {
  const socket = connectTls({ host: '127.0.0.1', port, ...trusting }).on('error', () => {});
  onTestFinished(() => socket.destroy());
  await once(socket, 'secureConnect');
  return socket;
}

export async function servedSerial(port) {
  const socket = await openConnection(port);
  const { serialNumber } = socket.getPeerX509Certificate();
  socket.destroy();
  return serialNumber;
}

/** Announces the whole body and sends only its first `sent` bytes. `received` grows with what comes back. */
export async function halfSend({ port }, body, sent, { route = '/policy/fail/v', timeout = '30s' } = {}) {
  const socket = await openConnection(port);
  const half = { socket, received: '' };
  socket.on('data', (chunk) => {
    half.received += chunk;
  });
  socket.write(`POST ${route}?timeout=${timeout} HTTP/1.1\r\nhost: x\r\ncontent-length: ${body.length}\r\n\r\n`);
  socket.write(body.subarray(0, sent));
  return half;
}

export const sendWhole = (proxy, body, options) => halfSend(proxy, body, body.length, options);

/** Talks to a running proxy as the API server, the kubelet and Prometheus do. */
export function clientOf({ port, adminPort }, connect = trusting, connections = null) {
  const dispatcher = new Agent({ connect, connections });
  const admin = async (path) => {
    const { statusCode, body } = await request(`http://127.0.0.1:${adminPort}${path}`, { dispatcher });
    return { status: statusCode, text: await body.text() };
  };
  const client = {
    port,
    adminPort,
    admin,
    close: () => dispatcher.destroy(),
    status: async () => JSON.parse((await admin('/status')).text),
    metric: async (name, labels) => sumMetric((await admin('/metrics')).text, name, labels),
    untilReady: () => expect.poll(async () => (await admin('/readyz')).status).toBe(200),
    untilState: (state) => expect.poll(async () => (await client.status()).engines[0].state).toBe(state),
    async post(path, body, options) {
      const headers = { 'content-type': 'application/json', ...options?.headers };
      const reply = await request(`https://127.0.0.1:${port}${path}`, {
        method: 'POST',
        body,
        dispatcher,
        ...options,
        headers,
      });
      return { status: reply.statusCode, headers: reply.headers, text: await reply.body.text() };
    },
    /** Resolves with the review's response, having checked that the API server would accept it. */
    async send(review, { route = '/policy/fail/validate', timeout = '30s' } = {}) {
      const { status, text } = await client.post(`${route}?timeout=${timeout}`, bytesOf(review));
      expect(status, text).toBe(200);
      const reply = JSON.parse(text);
      expect(reply).toMatchObject({
        kind: 'AdmissionReview',
        apiVersion: review.apiVersion,
        response: { uid: review.request.uid },
      });
      return reply.response;
    },
  };
  return client;
}
