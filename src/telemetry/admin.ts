import type { AddressInfo } from 'node:net';
import { type FastifyInstance, fastify } from 'fastify';
import type { Registry } from 'prom-client';
import { Connections, mostConnections } from '../connections.ts';
import { codeOf, messageOf, UserError } from '../errors.ts';

export interface Address {
  host: string;
  port: number;
}

export interface Listener {
  port: number;
  close(): Promise<void>;
}

/** `key` is the config key to change if the address cannot be had. */
export async function listen(
  app: Pick<FastifyInstance, 'listen' | 'close' | 'addresses'>,
  { host, port }: Address,
  key: string,
): Promise<Listener> {
  try {
    await app.listen({ host, port });
  } catch (error) {
    const why = codeOf(error) === 'EADDRINUSE' ? `port ${port} is already in use` : messageOf(error);
    throw new UserError(`cannot listen on ${host}:${port}: ${why}. Free it, or change ${key}.`);
  }
  return { port: (app.addresses()[0] as AddressInfo).port, close: () => app.close() };
}

export interface AdminSource {
  /** Why the process is not ready, if it is not. */
  unready(): string | undefined;
  status(): object;
}

/** It gets an eighth as many connections as reviews do, so that a flood here cannot use up their descriptors. */
const ADMIN_SHARE = 8;

export function startAdmin(address: Address, registry: Registry, source: AdminSource): Promise<Listener> {
  const app = fastify({ forceCloseConnections: true, requestTimeout: 10_000 });
  const connections = new Connections(Math.ceil(mostConnections() / ADMIN_SHARE));
  connections.watch(app.server);
  app.addHook('onClose', () => connections.stop());
  app.get('/livez', () => 'ok\n');
  app.get('/readyz', (_request, reply) => {
    const cause = source.unready();
    return reply.code(cause ? 503 : 200).send(`${cause ?? 'ok'}\n`);
  });
  app.get('/status', () => source.status());
  app.get('/metrics', async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()));
  return listen(app, address, 'admin.port');
}
