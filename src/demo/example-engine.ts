import { once } from 'node:events';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { KeyPair } from '../certificates/read.ts';

interface PodReview {
  apiVersion: string;
  request: { uid: string; object?: { spec?: { containers?: { image?: string }[] } } };
}

/** A policy engine with one policy: no image may use the tag `latest`. */
export class ExampleEngine {
  readonly #server: Server;

  constructor(pair: KeyPair) {
    this.#server = createServer(pair, async (incoming, outgoing) => {
      try {
        const { apiVersion, request } = (await json(incoming)) as PodReview;
        const allowed = !request.object?.spec?.containers?.some(({ image }) => image?.endsWith(':latest'));
        const status = allowed
          ? undefined
          : { code: 403, message: 'example policy: images must not use the tag "latest"' };
        outgoing.end(
          JSON.stringify({ apiVersion, kind: 'AdmissionReview', response: { uid: request.uid, allowed, status } }),
        );
      } catch {
        outgoing.writeHead(400).end();
      }
    });
  }

  async start(port: number): Promise<number> {
    await once(this.#server.listen(port, '127.0.0.1'), 'listening');
    return (this.#server.address() as AddressInfo).port;
  }

  async stop(): Promise<void> {
    this.#server.close().closeAllConnections();
    await once(this.#server, 'close');
  }
}
