import type { IncomingMessage, ServerResponse } from 'node:http';
import { printable } from '../text.ts';
import { reachReply } from '../wire/reach.ts';
import { readHead } from '../wire/review.ts';
import { parseRoute, timeAllowed } from '../wire/route.ts';
import { Exchange, type Lane } from './exchange.ts';
import { type InFlight, SMALL_BYTES } from './in-flight.ts';
import type { ProxyMetrics } from './metrics.ts';
import type { Responder } from './responder.ts';

export interface HandlerParts {
  lanes: ReadonlyMap<string, Lane>;
  inFlight: InFlight;
  responder: Responder;
  metrics: ProxyMetrics;
}

export type Handler = (url: string, request: IncomingMessage, response: ServerResponse) => void;

/** Always a denial, so that this route can never admit anything. */
function answerReach(request: IncomingMessage, response: ServerResponse, lane: Lane, responder: Responder): void {
  const chunks: Buffer[] = [];
  let size = 0;
  request.on('data', (chunk: Buffer) => {
    if (size < SMALL_BYTES) chunks.push(chunk);
    size += chunk.length;
  });
  request.on('end', () => {
    const review = readHead(Buffer.concat(chunks));
    const { starting, state, cause } = lane.engine;
    const reached = {
      state: starting ? 'starting' : state,
      cause,
      lastAdmittedAt: lane.recorder.lastAdmittedAt,
    } as const;
    if (review) responder.send(response, 200, reachReply(review, reached));
    else responder.refuse(response, 400, 'not an AdmissionReview');
  });
}

export function createHandler({ lanes, inFlight, responder, metrics }: HandlerParts): Handler {
  const misrouted = (request: IncomingMessage, response: ServerResponse, engine: string | undefined): void => {
    const known = lanes.get(engine ?? '');
    if (known) known.recorder.metrics.answered('invalid', 0);
    else metrics.unknownEngine();
    if (request.method !== 'POST') responder.refuse(response, 405, 'reviews are sent with POST');
    else if (engine === undefined) responder.refuse(response, 404, 'the route is /<engine>/<fail|ignore>/<path>');
    else responder.refuse(response, 404, `unknown engine "${printable(engine)}"`);
  };

  return (url, request, response) => {
    const route = parseRoute(url);
    const lane = lanes.get(route?.engine ?? '');
    if (!lane || request.method !== 'POST') misrouted(request, response, route?.engine);
    else if (route?.kind === 'review')
      new Exchange(request, response, { ...route, allowedMs: timeAllowed(url) }, lane, responder, inFlight);
    else answerReach(request, response, lane, responder);
  };
}
