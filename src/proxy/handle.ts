import type { Answer, CallResult, Outbound } from '../engines/call.ts';
import { PARKED_KEY } from '../engines/parking.ts';
import { messageOf } from '../errors.ts';
import { printable } from '../text.ts';
import { decide } from '../verdict/decide.ts';
import { lapseAmong } from '../verdict/lapsed.ts';
import { patienceOf } from '../verdict/match.ts';
import { modeOf, type ReviewMode } from '../verdict/mode.ts';
import { atLimit, type DeliveryState, type Ending, next, type Times } from '../verdict/next.ts';
import { reachReply } from '../wire/reply.ts';
import {
  carriesLabel,
  type Envelope,
  InvalidReview,
  type Review,
  readEnvelope,
  readHead,
  readReview,
} from '../wire/review.ts';
import { type ReviewRoute, type Route, timeAllowed } from '../wire/route.ts';
import type { Delivery, Endpoint } from './endpoint.ts';
import type { Engine } from './engine.ts';
import type { Exchange } from './exchange.ts';
import type { Upstream, Upstreams } from './upstreams.ts';

export interface DeliveryRequest extends Times {
  outbound: Outbound;
  /** The shortest `orSlowerThan` that may apply. It need be exact only once that much time has passed. */
  patienceAfter(waitedMs: number): number;
}

export type Delivered = { do: 'pass'; answer: Answer; engineMs: number } | Ending | { do: 'nothing' };

/** Takes the steps that `next` names, until there is an answer, an ending, or nobody left to tell. */
export async function deliver(
  request: DeliveryRequest,
  engine: Engine,
  waiter: Pick<Exchange, 'alarm' | 'gone'>,
): Promise<Delivered> {
  const { alarm } = waiter;
  const { outbound, startedAt, receivedAt, deadline } = request;
  const state: DeliveryState<Endpoint> = { startedAt, receivedAt, deadline, calling: false, setbacks: [] };
  let delivery: Delivery | undefined;
  let passed: Delivered | undefined;
  let ending: Ending | undefined;

  const send = (endpoint: Endpoint, sentAt: number): Delivery =>
    endpoint.send(outbound, (result: CallResult) => {
      const at = engine.clock.now();
      delivery = undefined;
      if (result.ok) passed = { do: 'pass', answer: result, engineMs: at - sentAt };
      else state.setbacks = [...state.setbacks, { endpoint, fault: result, at }];
      alarm.wake();
    });

  try {
    while (!(waiter.gone || passed)) {
      const now = engine.clock.now();
      state.calling = delivery !== undefined;
      const step = next(state, engine, request.patienceAfter(now - receivedAt), now);
      if (step.do === 'send') {
        delivery = send(step.to, now);
        continue;
      }
      if (step.do === 'end') {
        ending = step;
        return step;
      }
      if (!delivery) engine.waiting.add(alarm.wake);
      await alarm.until(step.until);
    }
    return passed ?? { do: 'nothing' };
  } finally {
    engine.waiting.delete(alarm.wake);
    if (ending?.situation.kind === 'slow') delivery?.leave();
    else delivery?.cancel();
  }
}

/** The most of an engine's own words that a restated denial carries. */
const LONGEST_QUOTE = 4096;

interface RoutedReview {
  route: ReviewRoute;
  mode: ReviewMode;
}

/** One request, from its headers to its one answer: read, deliver, decide, reply. */
export async function handle(exchange: Exchange, route: Route | undefined, upstreams: Upstreams): Promise<void> {
  const upstream = route && upstreams.byName.get(route.engine);
  const { incoming, startedAt } = exchange;
  const deadline = startedAt + timeAllowed(exchange.url);

  // Read.
  await exchange.read(deadline);
  if (exchange.gone) return;
  if (!route || !upstream || exchange.request.method !== 'POST') return refuseRoute(exchange, upstreams, route);
  if (route.kind === 'reach') return answerReach(exchange, upstream);
  const task = { route, mode: modeOf(route, upstream.discovery?.seen, startedAt) };
  if (!incoming.whole) return concludeUnread(exchange, upstream, task);

  try {
    const { body } = incoming;
    const envelope = readEnvelope(body);
    if (task.mode === 'stand-by' || (task.mode === 'enforce-unless-labelled' && carriesLabel(body, PARKED_KEY)))
      return standBy(exchange, upstream, envelope);
    // A review that the engine answers is never parsed here.
    let review: Review | undefined;
    const parsed = (): Review => (review ??= readReview(body));

    // Deliver.
    const result = await deliver(
      {
        outbound: { path: route.path, headers: exchange.forwardedHeaders, body, envelope },
        startedAt,
        receivedAt: performance.now(),
        deadline,
        patienceAfter: (ms) =>
          ms < upstream.rules.patience ? upstream.rules.patience : patienceOf(upstream.rules.matching(parsed())),
      },
      upstream.engine,
      exchange,
    );
    if (result.do === 'nothing' || exchange.gone) return;

    // Decide, unless the engine has, and reply.
    if (result.do === 'end') return conclude(exchange, upstream, task, parsed(), result);
    exchange.reply(200, result.answer.parts);
    upstream.recorder.metrics.passed(exchange.seconds, result.engineMs / 1000);
  } catch (error) {
    if (error instanceof InvalidReview)
      return reject(exchange, upstream, 400, `not an AdmissionReview: ${printable(error.message)}`);
    // An HTTP error would be a failed call, which an Ignore entry admits.
    const why = `was not heard: the proxy failed (${printable(messageOf(error))})`;
    concludeUnread(exchange, upstream, task, { do: 'end', situation: { kind: 'limit', duringOutage: false }, why });
  }
}

function causeOf({ why }: Ending, { engine: { name, standing, since } }: Upstream): string {
  return `engine "${name}" ${why ?? `is unavailable (${standing.state} since ${since.toISOString()}): ${standing.cause}`}`;
}

function standBy(exchange: Exchange, { recorder }: Upstream, envelope: Envelope): void {
  exchange.reply(200, recorder.standBy(envelope, exchange.seconds));
}

/** Gives the proxy's own verdict. */
function conclude(
  exchange: Exchange,
  upstream: Upstream,
  { route, mode }: RoutedReview,
  review: Review,
  ending: Ending,
): void {
  if (mode === 'stand-by' || mode === 'overlap') {
    standBy(exchange, upstream, review);
    return;
  }
  const policy = mode === 'overlap-unseen' ? 'ignore' : route.policy;
  const now = Date.now();
  const verdict = decide(ending.situation, upstream.rules.matching(review, now), policy);
  const lapse =
    verdict.outcome === 'failed_closed' && lapseAmong(upstream.rules.everMatching(review), ending.situation, now);
  const cause = causeOf(ending, upstream) + (lapse ? `. ${lapse}` : '');
  const body =
    verdict.outcome === 'failed_open'
      ? upstream.recorder.failOpen(review, route.path, verdict, cause)
      : upstream.recorder.failClosed(review, cause, ending.denial && printable(ending.denial, LONGEST_QUOTE));
  exchange.reply(200, body);
  upstream.recorder.metrics.answered(verdict.outcome, exchange.seconds);
}

/** For a body that was refused or never finished. Its start is enough to answer it, and never opens a rule. */
function concludeUnread(exchange: Exchange, upstream: Upstream, task: RoutedReview, ending?: Ending): void {
  const { refusal, start } = exchange.incoming;
  const cause =
    refusal ?? `the request timed out after ${Math.round(timeAllowed(exchange.url))} ms with its body half sent`;
  const review = readHead(start);
  const situation = atLimit(upstream.engine, performance.now());
  if (review)
    conclude(exchange, upstream, task, review, ending ?? { do: 'end', situation, why: `was not asked: ${cause}` });
  else reject(exchange, upstream, refusal ? 413 : 408, cause);
}

function reject(exchange: Exchange, { recorder }: Upstream, status: number, cause: string): void {
  exchange.refuse(status, cause);
  recorder.invalid(cause, exchange.seconds);
}

function refuseRoute(exchange: Exchange, upstreams: Upstreams, route: Route | undefined): void {
  const [status, cause] =
    exchange.request.method !== 'POST'
      ? [405, 'reviews are sent with POST']
      : [404, route ? `unknown engine "${printable(route.engine)}"` : 'the route is /<engine>/<fail|ignore>/<path>'];
  const upstream = route && upstreams.byName.get(route.engine);
  exchange.refuse(status, cause);
  if (upstream) upstream.recorder.invalid(cause, 0);
  else upstreams.misrouted(cause);
}

/** Always a denial, so that this route can never admit anything. */
function answerReach(exchange: Exchange, { engine, recorder: { lastAdmittedAt } }: Upstream): void {
  const { standing, cutOff } = engine;
  const { keyId } = exchange;
  const review = readHead(exchange.incoming.start);
  const state = standing.starting ? 'starting' : standing.state;
  if (review) exchange.reply(200, reachReply(review, { state, cause: standing.cause, lastAdmittedAt, cutOff, keyId }));
  else exchange.refuse(400, 'not an AdmissionReview');
}
