import { messageOf } from '../errors.ts';
import { PARKED_KEY } from '../mirror/names.ts';
import { printable } from '../text.ts';
import { decide } from '../verdict/decide.ts';
import { type Duty, dutyOf } from '../verdict/duty.ts';
import { lapseAmong } from '../verdict/lapsed.ts';
import { patienceOf } from '../verdict/match.ts';
import { atLimit, type Ending } from '../verdict/next.ts';
import { reachReply } from '../wire/reach.ts';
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
import type { Caller } from './caller.ts';
import { deliver } from './deliver.ts';
import type { Lane, Lanes } from './lanes.ts';

/** The most of an engine's own words that a restated denial carries. */
const LONGEST_QUOTE = 4096;

interface Task {
  route: ReviewRoute;
  duty: Duty;
}

/** One request, from its headers to its one answer: read, deliver, decide, reply. */
export async function handle(caller: Caller, route: Route | undefined, lanes: Lanes): Promise<void> {
  const lane = route && lanes.byName.get(route.engine);
  const { upload, startedAt } = caller;
  const deadline = startedAt + timeAllowed(caller.url);

  // Read.
  await caller.read(deadline);
  if (caller.gone) return;
  if (!route || !lane || caller.request.method !== 'POST') return refuseRoute(caller, lanes, route);
  if (route.kind === 'reach') return answerReach(caller, lane);
  const task = { route, duty: dutyOf(route, lane.discovery?.seen, startedAt) };
  if (!upload.whole) return concludeUnread(caller, lane, task);

  try {
    const { body } = upload;
    const envelope = readEnvelope(body);
    if (task.duty === 'stand-by' || (task.duty === 'enforce-unless-labelled' && carriesLabel(body, PARKED_KEY)))
      return standBy(caller, lane, envelope);
    // A review that the engine answers is never parsed here.
    let review: Review | undefined;
    const parsed = (): Review => (review ??= readReview(body));

    // Deliver.
    const result = await deliver(
      {
        outbound: { path: route.path, headers: caller.forwardedHeaders, body, envelope },
        startedAt,
        receivedAt: performance.now(),
        deadline,
        patienceAfter: (ms) =>
          ms < lane.rules.patience ? lane.rules.patience : patienceOf(lane.rules.matching(parsed())),
      },
      lane.engine,
      caller,
    );
    if (result.do === 'nothing' || caller.gone) return;

    // Decide, unless the engine has, and reply.
    if (result.do === 'end') return conclude(caller, lane, task, parsed(), result);
    caller.reply(200, result.answer.parts);
    lane.recorder.metrics.passed(caller.seconds, result.engineMs / 1000);
  } catch (error) {
    if (error instanceof InvalidReview)
      return reject(caller, lane, 400, `not an AdmissionReview: ${printable(error.message)}`);
    // An HTTP error would be a failed call, which an Ignore entry admits.
    const why = `was not heard: the proxy failed (${printable(messageOf(error))})`;
    concludeUnread(caller, lane, task, { do: 'end', situation: { kind: 'limit', duringOutage: false }, why });
  }
}

function causeOf({ why }: Ending, { engine: { name, standing, since } }: Lane): string {
  return `engine "${name}" ${why ?? `is unavailable (${standing.state} since ${since.toISOString()}): ${standing.cause}`}`;
}

function standBy(caller: Caller, { recorder }: Lane, envelope: Envelope): void {
  caller.reply(200, recorder.standBy(envelope, caller.seconds));
}

/** Gives the proxy's own verdict. */
function conclude(caller: Caller, lane: Lane, { route, duty }: Task, review: Review, ending: Ending): void {
  if (duty === 'stand-by' || duty === 'overlap') {
    standBy(caller, lane, review);
    return;
  }
  const policy = duty === 'overlap-unseen' ? 'ignore' : route.policy;
  const now = Date.now();
  const verdict = decide(ending.situation, lane.rules.matching(review, now), policy);
  const lapse =
    verdict.outcome === 'failed_closed' && lapseAmong(lane.rules.everMatching(review), ending.situation, now);
  const cause = causeOf(ending, lane) + (lapse ? `. ${lapse}` : '');
  const body =
    verdict.outcome === 'failed_open'
      ? lane.recorder.failOpen(review, verdict.rule, verdict.reason, cause)
      : lane.recorder.failClosed(review, cause, ending.denial && printable(ending.denial, LONGEST_QUOTE));
  caller.reply(200, body);
  lane.recorder.metrics.answered(verdict.outcome, caller.seconds);
}

/** For a body that was refused or never finished. Its start is enough to answer it, and never opens a rule. */
function concludeUnread(caller: Caller, lane: Lane, task: Task, ending?: Ending): void {
  const { refusal, start } = caller.upload;
  const cause =
    refusal ?? `the request timed out after ${Math.round(timeAllowed(caller.url))} ms with its body half sent`;
  const review = readHead(start);
  const situation = atLimit(lane.engine, performance.now());
  if (review) conclude(caller, lane, task, review, ending ?? { do: 'end', situation, why: `was not asked: ${cause}` });
  else reject(caller, lane, refusal ? 413 : 408, cause);
}

function reject(caller: Caller, { recorder }: Lane, status: number, cause: string): void {
  caller.refuse(status, cause);
  recorder.invalid(cause, caller.seconds);
}

function refuseRoute(caller: Caller, lanes: Lanes, route: Route | undefined): void {
  const [status, cause] =
    caller.request.method !== 'POST'
      ? [405, 'reviews are sent with POST']
      : [404, route ? `unknown engine "${printable(route.engine)}"` : 'the route is /<engine>/<fail|ignore>/<path>'];
  const lane = route && lanes.byName.get(route.engine);
  caller.refuse(status, cause);
  if (lane) lane.recorder.invalid(cause, 0);
  else lanes.misrouted(cause);
}

/** Always a denial, so that this route can never admit anything. */
function answerReach(caller: Caller, { engine, recorder: { lastAdmittedAt } }: Lane): void {
  const { standing, cutOff } = engine;
  const { keyId } = caller;
  const review = readHead(caller.upload.start);
  const state = standing.starting ? 'starting' : standing.state;
  if (review) caller.reply(200, reachReply(review, { state, cause: standing.cause, lastAdmittedAt, cutOff, keyId }));
  else caller.refuse(400, 'not an AdmissionReview');
}
