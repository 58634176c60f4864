import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseConfig } from '../../src/config/config.ts';
import { lapseAmong } from '../../src/verdict/lapsed.ts';
import { RuleSet } from '../../src/verdict/match.ts';
import { runCli } from '../support/cli.ts';
import { configWith, statesOf } from '../support/config.ts';
import { configFileFor, startPair } from '../support/proxy.ts';
import { attributes, review } from '../support/reviews.ts';

const END = '2130-01-31T18:00:00.000Z';
const PAST = '2020-01-31T18:00:00.000Z';
const rule = (more) => ({ name: 'move', namespaces: ['shop'], until: END, ...more });
const ruleSet = (...rules) => new RuleSet(configWith({ presets: [], rules }).rules, 'kyverno');
const inShop = attributes({ namespace: 'shop' });

describe('in the config', () => {
  const read = (until) =>
    parseConfig(
      `engines: [{ name: kyverno, type: kyverno }]\nrules:\n  - name: move\n    namespaces: shop\n    until: ${until}`,
      'config.yaml',
    ).rules.at(-1).until;

  test.each([`"${END}"`, '2130-01-31T18:00:00Z', '2130-01-31T20:00:00+02:00'])('%s is a time', (text) => {
    expect(read(text)).toBe(Date.parse(END));
  });

  test.each([
    '2130-01-31',
    '2130-01-31T18:00:00',
    '2130-01-31 18:00:00Z',
    '2130-02-30T18:00:00Z',
    '2130-01-31T25:00:00Z',
    '1900000000',
    '2h',
    '""',
    '',
  ])('%j is refused, and never read as no end', (text) => {
    expect(() => read(text)).toThrow(/^config.yaml:5: rules\[0\].until: must be a time with seconds and a zone/);
  });

  test('a lifeline cannot have one', () => {
    expect(() => read(`${END}\n    lifeline: true`)).toThrow(/:5: .*Remove until or lifeline/);
  });
});

test('a rule matches up to its end, and not at it', () => {
  const matches = (offset) => ruleSet(rule()).matching(inShop, Date.parse(END) + offset).length;
  expect([-1, 0, 1].map(matches)).toEqual([1, 0, 0]);
});

test.each([
  ['cold', { until: PAST }, `Rule "move" would have matched, but expired at ${PAST}`],
  ['cold', {}, 'Rule "move" would have matched, but expired 30m into the outage'],
  ['down', { until: PAST }, undefined],
  ['error', { until: PAST, during: 'any-outage' }, undefined],
])('a refusal while %s, with a rule that has %j, adds: %s', (kind, more, words) => {
  expect(lapseAmong(ruleSet(rule(more)).everMatching(inShop), { kind, forMs: 3_600_000 }, Date.now())).toBe(words);
});

test('a running proxy stops admitting at the end, with no reload, and names the rule only to those it covered', async () => {
  const { proxy } = await startPair({ running: false, config: { rules: [rule()] } });
  const isOpen = async () => (await proxy.status()).engines[0].openRules.includes('move');
  expect([(await proxy.send(review())).allowed, await isOpen()]).toEqual([true, true]);
  onTestFinished(() => vi.useRealTimers());
  vi.setSystemTime(END);
  const { allowed, status } = await proxy.send(review());
  expect([allowed, await isOpen()]).toEqual([false, false]);
  expect(status.message).toContain(`Rule "move" would have matched, but expired at ${END}`);
  expect((await proxy.send(review({ namespace: 'bank' }))).status.message).not.toContain('move');
});

describe('explain', () => {
  const unlimited = { maxDuration: 'unlimited' };
  const open = (more) => ({ verdict: 'failed_open', rule: 'move', ...more });

  test.each([
    ['an end', 'cold', [rule()], open({ for: '30m', until: END })],
    ['an end that is past', 'cold', [rule({ until: PAST })], { verdict: 'failed_closed' }],
    ['the end of a rule for slow requests', 'slow', [rule({ orSlowerThan: '1s' })], open({ after: '1s', until: END })],
    ['no end, if a like rule has none', 'cold', [rule(), rule({ name: 'b', until: undefined })], open({ for: '30m' })],
    [
      'the end of the only rule that is unlimited',
      'cold',
      [rule(unlimited), rule({ name: 'b', until: undefined })],
      open({ for: 'unlimited', until: END }),
    ],
  ])('gives %s', (_name, state, rules, expected) => {
    expect(statesOf(configWith({ presets: [], rules }), inShop)).toContainEqual({ state, ...expected });
  });

  test('says it in words', async () => {
    const file = configFileFor([{ url: 'https://127.0.0.1:1' }], { rules: [rule()] });
    const { stdout } = await runCli(['explain', '-c', file, '--resource', 'pods', '-n', 'shop']);
    expect(stdout).toContain(`under rule move, for the first 30m, until ${END}`);
  });
});
