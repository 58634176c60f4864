import type { IncomingMessage, ServerResponse } from 'node:http';
import { parseRoute } from '../wire/route.ts';
import { Caller, type Door } from './caller.ts';
import { systemClock } from './clock.ts';
import { handle } from './handle.ts';
import { Intake } from './intake.ts';
import type { Lanes } from './lanes.ts';
import type { Registrations } from './registrations.ts';

/** Keeps only the start of each body, so that what anyone may send takes no room from reviews. */
const NO_ROOM = new Intake({ maxBody: 0, maxInFlight: 0 }, 0);

const UNKNOWN_PATH = 'this path has no valid secret, and is not among those of the webhook configurations';

/** In a cluster, hands on only the API server's reviews. With no `registrations` there is no cluster to ask. */
export async function receive(
  request: IncomingMessage,
  response: ServerResponse,
  door: Door,
  lanes: Lanes,
  registrations: Registrations | undefined,
): Promise<void> {
  const startedAt = systemClock.now();
  const url = request.url as string;
  const route = parseRoute(url);
  if (route?.kind !== 'review') return handle(new Caller(request, response, door, startedAt, NO_ROOM), route, lanes);
  if (registrations && !registrations.knows(url, route)) {
    const known = await registrations.learns(url, route);
    if (request.socket.destroyed) return;
    if (!known) {
      const caller = new Caller(request, response, door, startedAt, NO_ROOM);
      caller.refuse(403, UNKNOWN_PATH);
      const { error } = registrations;
      return lanes.misrouted(error ? `${UNKNOWN_PATH}. They cannot be read: ${error}` : UNKNOWN_PATH);
    }
  }
  return handle(new Caller(request, response, door, startedAt), route, lanes);
}
