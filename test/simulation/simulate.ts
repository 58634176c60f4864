import pino from 'pino';
import { Alarm } from '../../src/proxy/clock.ts';
import { Engine } from '../../src/proxy/engine.ts';
import { deliver } from '../../src/proxy/handle.ts';
import { decide } from '../../src/verdict/decide.ts';
import { patienceOf, RuleSet } from '../../src/verdict/match.ts';
import { readReview } from '../../src/wire/review.ts';
import { timeAllowed } from '../../src/wire/route.ts';
import { configWith } from '../support/config.ts';
import { bytesOf, review, systemLease, systemPod } from '../support/reviews.ts';
import { Replica } from './replica.ts';
import { randomFrom, Timeline } from './time.ts';

const log = pino({ enabled: false });
const rules = new RuleSet(configWith().rules, 'policy');
const SUBJECTS = Object.fromEntries(
  Object.entries({ tenant: review(), system: systemPod(), lease: systemLease() }).map(([name, each]) => {
    const body = bytesOf(each);
    const parsed = readReview(body);
    return [name, { body, parsed, matching: rules.matching(parsed) }];
  }),
);
const CANARY = { path: '/canary', object: { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'canary' } } };

function startEngine(plan, world, engineConfig) {
  const { timeline } = world;
  const replicas = plan.replicas.map(({ habit }, index) => new Replica(`https://replica-${index}`, habit, world));
  const canary = plan.canary ? CANARY : undefined;
  const [config] = configWith({
    engines: [{ name: 'policy', url: 'https://engine', canary, ...engineConfig }],
  }).engines;
  const openTransport = (url, _trust, events) => replicas.find((each) => each.url === url).link(events);
  const engine = new Engine(config, { log, proxyNamespace: 'blackstart', clock: timeline.clock, openTransport });
  const webhooks = [{ validating: true, path: '/validate', timeoutMs: plan.timeoutMs }];
  const publish = () =>
    timeline.clock.after(0, () => {
      const urls = replicas.filter(({ trouble }) => trouble !== 'withdrawn').map(({ url }) => url);
      engine.setTarget({ urls, trust: {}, webhooks });
    });

  for (const [index, replica] of replicas.entries()) {
    const change = (trouble) => () => {
      replica.become(trouble);
      publish();
    };
    for (const { kind, from, until } of plan.replicas[index].troubles) {
      timeline.after(from, change(kind));
      timeline.after(until, change(undefined));
    }
    const { pauseMs } = replica.habit;
    for (let at = 0; pauseMs && at < plan.lengthMs; at += pauseMs + world.random.between(1000, 20_000)) {
      timeline.after(at, () => Object.assign(replica, { frozenUntil: timeline.time + pauseMs }));
    }
  }
  publish();
  return engine;
}

function troubleProxy(plan, world) {
  const { timeline } = world;
  for (const { kind, from, until } of plan.proxyTroubles) {
    if (kind === 'paused') {
      timeline.after(from, () => Object.assign(timeline, { pausedUntil: until }));
    } else {
      timeline.after(from, () => Object.assign(world, { outOfDescriptors: true }));
      timeline.after(until, () => Object.assign(world, { outOfDescriptors: false }));
    }
  }
}

/** What `handle` does between reading a review and writing its reply. The ticket records what became of it. */
async function submit(ticket, engine, timeline) {
  const { body, parsed, matching } = SUBJECTS[ticket.subject];
  const startedAt = timeline.time;
  const asker = { alarm: new Alarm(timeline.clock), gone: false };
  if (ticket.hangsUpAfter) {
    timeline.clock.after(ticket.hangsUpAfter, () => {
      asker.gone = true;
      asker.alarm.wake();
    });
  }
  const errand = {
    outbound: { path: '/validate', headers: [], body, envelope: parsed, ticket },
    startedAt,
    receivedAt: startedAt,
    deadline: startedAt + timeAllowed(`?timeout=${ticket.timeoutMs}ms`),
    patienceAfter: () => patienceOf(matching),
  };
  const result = await deliver(errand, engine, asker);
  asker.alarm.stop();
  ticket.endedAt = timeline.time;
  if (result.do === 'end') {
    const { outcome, reason } = decide(result.situation, matching, ticket.policy);
    return { outcome, reason, allowed: outcome === 'failed_open' };
  }
  return result.do === 'pass' ? { outcome: 'passed', allowed: result.answer.allowed } : { outcome: 'abandoned' };
}

function anyTicket(plan, random, startedAt) {
  const subject = random.chance(plan.leaseShare) ? 'lease' : random.among('tenant', 'system');
  return {
    subject,
    startedAt,
    word: random.chance(0.95) ? random.among('allow', 'deny') : random.among('hang', 'reset', 'crash'),
    policy: random.chance(0.8) ? 'fail' : 'ignore',
    // As in a mirror: a second more than the source's, and two seconds for Leases.
    timeoutMs: subject === 'lease' ? 2000 : Math.min(plan.timeoutMs + 1000, 30_000),
    hangsUpAfter: random.chance(0.02) ? random.between(1, 3000) : 0,
    delivered: false,
    denied: false,
    engineFailed: false,
    endedAt: undefined,
  };
}

/**
 * Runs the proxy's own engine, endpoints, prober, delivery and verdicts through one world, with only the clock and the
 * sockets replaced. `judge` gets each request as it ends, and those that never do at the end.
 */
export async function simulate(plan, judge, engineConfig) {
  const timeline = new Timeline();
  const world = { timeline, random: randomFrom(plan.seed + 1), outOfDescriptors: false };
  const engine = startEngine(plan, world, engineConfig);
  troubleProxy(plan, world);
  let open = 0;
  const arrive = () => {
    if (timeline.time >= plan.lengthMs) return;
    timeline.clock.after(world.random.between(0, 2000 / plan.perSecond), arrive);
    // The API server sends nothing to a replica that is not ready.
    if (engine.standing.starting) return;
    const ticket = anyTicket(plan, world.random, timeline.time);
    open++;
    void submit(ticket, engine, timeline).then((result) => {
      open--;
      judge(ticket, result);
    });
  };
  arrive();
  await timeline.runUntil(plan.lengthMs + 60_000);
  return { unanswered: open };
}
