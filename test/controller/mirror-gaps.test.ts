import { afterEach, expect, test, vi } from 'vitest';
import { MirrorGaps } from '../../src/controller/mirror-gaps.ts';
import { stamped } from '../../src/controller/write.ts';
import { serviceTarget } from '../../src/plan/target.ts';
import { msAt, timeAt } from '../support/history.ts';
import { everything, mirrored, parked, webhook } from '../support/webhooks.ts';

afterEach(() => vi.useRealTimers());

/** A source and the mirror that the controller has written for it. */
function kept(keys = parked, options = {}) {
  const pair = mirrored([webhook(keys)], { byHand: false, ...options });
  pair.source.metadata.creationTimestamp = timeAt(-500);
  const mirror = stamped(pair, pair.mirror, serviceTarget(pair.config, 'CA'));
  return { ...pair, mirror: { ...mirror, metadata: { ...mirror.metadata, uid: 'one' } } };
}

const current = kept();
const widened = kept({ ...parked, rules: [everything] });
const stale = { ...widened, mirror: current.mirror };
const missing = { ...current, mirror: undefined };
const standby = kept({}, { standby: true });
const byHand = mirrored([webhook(parked)]);
const failedOver = {
  ...current,
  mirror: {
    ...current.mirror,
    webhooks: current.entries.map((each) => ({ ...each, name: `to-engine.failover.${each.name}` })),
  },
};

function inPlace(pair, uid) {
  const source = { ...pair.source, metadata: { ...pair.source.metadata, uid } };
  return { ...pair, source, inPlace: { ...source, webhooks: [...source.webhooks, ...pair.entries] } };
}

/** A term that sees each pair from its second on, and nothing while that is `frozen`. The last term ended at the second 0. */
function term(states, before = undefined) {
  const view = {};
  const gaps = new MirrorGaps({ config: current.config, view });
  const seconds = Object.keys(states).map(Number);
  for (let second = seconds[0], pair; second <= seconds.at(-1); second++) {
    vi.setSystemTime(msAt(second));
    pair = states[second] ?? pair;
    if (pair === 'frozen') continue;
    // A timer can fire before the watch's news is read.
    if (view.pairs) gaps.observe();
    view.pairs = [pair];
    gaps.observe();
    if (second === seconds[0]) gaps.resume(before ? msAt(0) : 0, before?.versions);
  }
  const secondOf = (time) => (Date.parse(time) - msAt(0)) / 1000;
  return {
    versions: gaps.versions,
    found: gaps.take().map(({ kind, from, to }) => `${kind} ${secondOf(from)} ${secondOf(to)}`),
  };
}

test.each([
  ['a mirror that follows at once', { 0: current, 10: stale, 11: widened }, []],
  ['a stale mirror', { 0: current, 10: stale, 15: widened }, ['mirror-behind 9 15']],
  ['one that is still stale', { 0: current, 10: stale, 15: stale }, ['mirror-behind 9 15']],
  ['a mirror that is missing for a moment', { 0: current, 10: missing, 11: current }, ['mirror-behind 9 11']],
  ['a mirror on standby beside its source', { 0: standby, 10: standby }, []],
  [
    'a mirror on standby whose source is parked',
    { 0: standby, 10: { ...current, mirror: standby.mirror }, 15: current },
    ['mirror-behind 9 15'],
  ],
  [
    'a mirror that is kept by hand',
    { 0: byHand, 10: { ...byHand, source: widened.source }, 15: byHand },
    ['mirror-behind 9 15'],
  ],
  [
    'a change while the controller is frozen',
    { 0: current, 5: 'frozen', 10: stale, 11: widened },
    ['mirror-behind 4 11'],
  ],
  ['a failover', { 0: current, 10: failedOver, 16: current }, ['failover 10 16']],
  ['an engine that is found parked', { 0: missing, 1: current }, ['mirror-behind -500 0', 'mirror-behind 0 1']],
])('%s', (_name, states, found) => {
  expect(term(states).found).toEqual(found);
});

test.each([
  ['nothing has changed', { 0: current }, current, []],
  ['the source has gone and come back the same', { 0: current, 1: { ...current, source: undefined } }, current, []],
  ['the source has changed, though a follower has caught up', { 0: current }, widened, ['mirror-behind 0 60']],
  ['a source with entries in place has changed', { 0: inPlace(current, 'a') }, inPlace(widened, 'a'), []],
  ['it has been deleted and made again', { 0: inPlace(current, 'a') }, inPlace(current, 'b'), ['mirror-behind 0 60']],
  [
    'it was deleted while a mirror stood in',
    { 0: inPlace(current, 'a'), 1: { ...current, source: undefined } },
    inPlace(current, 'b'),
    [],
  ],
  ['the mirror has gone', { 0: current }, missing, ['mirror-behind 0 60', 'mirror-behind 60 60']],
  ['the last leader left it behind', { 0: stale, 5: stale }, widened, ['mirror-behind 0 60']],
])('between two leaders, when %s', (_name, states, now, found) => {
  expect(term({ 60: now }, term(states)).found).toEqual(found);
});
