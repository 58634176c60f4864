import type { AddressInfo } from 'node:net';
import { type FastifyInstance, fastify } from 'fastify';
import type { Registry } from 'prom-client';
import { bareHost, hostAndPort } from '../addresses.ts';
import { Connections, mostConnections } from '../connections.ts';
import { codeOf, messageOf, UserError } from '../errors.ts';
import type { Scrape } from './fail-open-counter.ts';

export interface Address {
  /** Without one, every address of both families. */
  host?: string;
  port: number;
}

export interface Listener {
  port: number;
  close(): Promise<void>;
}

function noSchemas(): never {
  throw new Error('no route has a schema');
}

/** fastify's options for a server whose routes have no schemas. It then does not load its compilers for them. */
export const WITHOUT_SCHEMAS = {
  schemaController: { compilersFactory: { buildValidator: noSchemas, buildSerializer: noSchemas } },
};

type App = Pick<FastifyInstance, 'listen' | 'close' | 'addresses'>;

/** Node opens `::` to IPv4 as well, whatever the system's default is. A kernel without IPv6 refuses it. */
async function listenEverywhere(app: App, port: number): Promise<void> {
  try {
    await app.listen({ host: '::', port });
  } catch (error) {
    // Another process on the port's IPv6 side would get the calls that are meant for this one.
    if (codeOf(error) === 'EADDRINUSE') throw error;
    await app.listen({ host: '0.0.0.0', port });
  }
}

function advice(error: unknown, { host, port }: Address, section: string): string {
  if (codeOf(error) === 'EADDRINUSE') return `port ${port} is already in use. Free it, or change ${section}.port.`;
  if (host === undefined || codeOf(error) === 'EACCES') return `${messageOf(error)}. Change ${section}.port.`;
  return `${messageOf(error)}. Change ${section}.host, or leave it out to serve every address.`;
}

/** `section` is the part of the config to change if the address cannot be had. */
export async function listen(app: App, address: Address, section: 'listen' | 'admin'): Promise<Listener> {
  const { port } = address;
  const host = address.host && bareHost(address.host);
  try {
    await (host ? app.listen({ host, port }) : listenEverywhere(app, port));
  } catch (error) {
    throw new UserError(`cannot listen on ${hostAndPort(host ?? '*', port)}: ${advice(error, address, section)}`);
  }
  return { port: (app.addresses()[0] as AddressInfo).port, close: () => app.close() };
}

export interface AdminSource {
  /** Why the process is not ready, if it is not. */
  unready(): string | undefined;
  /** `secret` is the caller's, and decides whether it may read the names of what was admitted. */
  status(secret: string | undefined): object;
  /** Called just before the metrics are read. */
  scraped(scrape: Scrape): void;
  /** The proxy's, from a cursor on. Undefined if the secret will not do. */
  failOpens?(secret: string | undefined, run: string | undefined, cursor: number): object | undefined;
  /** The proxy's, of the keys whose secrets it accepts. */
  keyId?(): string;
}

export const KEY_ID_HEADER = 'blackstart-key-id';

type AdminQuery = { Querystring: Record<'secret' | 'run' | 'cursor', string | undefined> };

/** It gets an eighth as many connections as reviews do, so that a flood here cannot use up their descriptors. */
const ADMIN_SHARE = 8;

export function startAdmin(address: Address, registry: Registry, source: AdminSource): Promise<Listener> {
  const app = fastify({ ...WITHOUT_SCHEMAS, forceCloseConnections: true, requestTimeout: 10_000 });
  const connections = new Connections(Math.ceil(mostConnections() / ADMIN_SHARE));
  connections.watch(app.server);
  app.addHook('onClose', () => connections.stop());
  app.get('/livez', (_request, reply) =>
    reply.headers(source.keyId ? { [KEY_ID_HEADER]: source.keyId() } : {}).send('ok\n'),
  );
  app.get('/readyz', (_request, reply) => {
    const cause = source.unready();
    return reply.code(cause ? 503 : 200).send(`${cause ?? 'ok'}\n`);
  });
  app.get<AdminQuery>('/status', ({ query }) => source.status(query.secret?.toString()));
  if (source.failOpens)
    app.get<AdminQuery>(
      '/fail-opens',
      ({ query }, reply) =>
        source.failOpens?.(query.secret?.toString(), query.run, Number(query.cursor)) ??
        reply.code(403).send({ error: 'only the controller may read these. Run `blackstart report --all`.' }),
    );
  app.get('/metrics', async ({ ip, headers }, reply) => {
    source.scraped({ address: ip, periodic: 'x-prometheus-scrape-timeout-seconds' in headers });
    return reply.type(registry.contentType).send(await registry.metrics());
  });
  return listen(app, address, 'admin');
}
