import { durationFlag } from '../durations.ts';
import { describeGap, type Figures, figuresOf } from '../history/store/outage.ts';
import { readHistory } from '../history/store/store.ts';
import { type InstallationOptions, openInstallation } from '../operations/installation.ts';
import { present, printable } from '../text.ts';
import { count, type Format, print, printJson, printTable, shortTime } from './output.ts';

const MOST_SHOWN = 10;

function lengthOf(seconds: number): string {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor((seconds % 3600) / 60)];
  return [hours && `${hours}h`, minutes && `${minutes}m`, `${seconds % 60}s`].filter(Boolean).join('');
}

function timeline(outage: Figures): string[][] {
  const steps: [string | undefined, string][] = [
    [outage.lastInForceAt, 'policy last in force'],
    [outage.firstNodeAt, 'first node back'],
    [outage.proxyBackAt, 'proxy back'],
    [outage.engineBackAt, 'engine back'],
    [outage.endedAt, outage.released ? 'every engine released' : 'policy in force again'],
    ...outage.allowances.map(({ id, namespaces, author, reason, from, until, revokedBy }): [string, string] => [
      from,
      `allowance ${id} for ${namespaces.join(', ')} by ${author}, ${revokedBy ? `revoked by ${revokedBy} at` : 'until'} ${shortTime(until)}: ${reason}`,
    ]),
  ];
  return steps
    .flatMap(([at, what]) => (at ? [{ at, what }] : []))
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at))
    .map(({ at, what }) => [shortTime(at), printable(what, 2000)]);
}

function some(total: number, names: readonly string[]): string {
  const shown = names.slice(0, MOST_SHOWN);
  return present(shown, total > shown.length && `${total - shown.length} more`).join(', ') || 'none';
}

function summary({ cause, byRule, dropped, woken, findings, endedAt, gaps }: Figures): string[][] {
  const admitted = byRule.map(
    ({ rule, count: all, unlisted }) => `${all} under ${rule}${unlisted ? ` (${unlisted} not listed)` : ''}`,
  );
  const found = findings?.named.map(({ namespace, pod, verdict }) => `${namespace}/${pod} (${verdict})`) ?? [];
  const sections: [string, string[]][] = [
    ['First sign:', [cause]],
    ['Admitted:', admitted.length > 0 ? admitted : ['nothing by the proxy']],
    ['Dropped:', dropped > 0 ? [`the lines of ${count(dropped, 'admission')}, for want of room`] : []],
    ['Woken:', [some(woken.count, woken.named)]],
    ['Findings:', [findings ? some(findings.count, found) : `not swept${endedAt ? '' : ' yet'}`]],
    ['Gaps:', gaps.map((gap) => describeGap({ ...gap, from: shortTime(gap.from), to: shortTime(gap.to) }))],
  ];
  return sections.flatMap(([title, lines]) => lines.map((line, index) => [index ? '' : title, printable(line, 3000)]));
}

function show(outage: Figures): void {
  const length = lengthOf(outage.unenforcedSeconds);
  print(`Outage of ${shortTime(outage.lastInForceAt)}: unenforced for ${length}${outage.endedAt ? '' : ' so far'}`);
  printTable([...timeline(outage), ...summary(outage)], '  ');
  print();
}

export async function run(options: InstallationOptions & { since?: string; output: Format }): Promise<void> {
  const now = Date.now();
  const since = options.since === undefined ? 0 : now - durationFlag('--since', options.since);
  const { api, config } = await openInstallation(options);
  const { outages: all, forgotten, unreadable } = await readHistory(api, config.namespace);
  const outages = all
    .filter(({ endedAt }) => !endedAt || Date.parse(endedAt) >= since)
    .map((each) => figuresOf(each, now));
  if (options.output === 'json') return printJson({ outages, forgotten, unreadable });
  for (const outage of outages) show(outage);
  if (outages.length > 0) print('`blackstart report --all` lists what was admitted.');
  else print(`No outage is on record${options.since ? ` in the last ${options.since}` : ''}.`);
  if (forgotten > 0) print(`To make room, the history has forgotten ${count(forgotten, 'older outage')}.`);
  for (const why of unreadable) print(`A record is left out: ${printable(why, 1000)}`);
}
