import { readFileSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { gunzipSync } from 'node:zlib';
import type { Chart } from '../../kube/folder.ts';
import { fieldsIn, recordsIn } from '../../kube/kustomization.ts';
import { someOf } from '../../kube/omissions.ts';
import { textOrNothing } from '../../kube/salvage.ts';
import { showsWebhooks } from '../../kube/signs.ts';
import { commandLine } from '../../text.ts';
import type { Unread } from '../snapshot.ts';
import { asArgument, intoDoctor, runEach } from './advice.ts';
import { showsRelease } from './releases.ts';

/** Helm's own limit on an unpacked chart. */
const LARGEST_CHART = 100 * 2 ** 20;

function holdsWebhook(file: string): boolean {
  if (!file.endsWith('.tgz')) return /\.(ya?ml|json|tpl)$/i.test(file) && showsWebhooks(textOrNothing(file));
  try {
    // A tar holds its files' text as it is, after padding of zeros.
    const tar = gunzipSync(readFileSync(file), { maxOutputLength: LARGEST_CHART });
    return showsWebhooks(tar.toString('latin1').replace(/\0+/g, '\n'));
  } catch {
    return true;
  }
}

function lacksDependencies({ path, files }: Chart): boolean {
  const declared = ['Chart.yaml', 'requirements.yaml'].flatMap((name) => fieldsIn(textOrNothing(join(path, name))));
  const isVendored = (name: string): boolean => {
    const start = join(path, 'charts', name);
    return files.some(
      (file) => file.startsWith(start + sep) || (file.startsWith(`${start}-`) && file.endsWith('.tgz')),
    );
  };
  return recordsIn(declared.flatMap(({ dependencies }) => dependencies)).some(({ name }) => !isVendored(`${name}`));
}

function installsOthers({ files }: Chart): boolean {
  const isTemplate = (file: string): boolean => dirname(file).split(sep).includes('templates');
  return files.some((file) => isTemplate(file) && basename(file) !== 'NOTES.txt' && showsRelease(textOrNothing(file)));
}

function toRender(charts: readonly Chart[], what: string, namespace: string | undefined): Unread[] {
  const flags = namespace ? ['--namespace', namespace] : [];
  const commands = charts.map((chart) => {
    const path = asArgument(chart.path);
    const fetch = lacksDependencies(chart) ? `${commandLine('helm', 'dependency', 'update', path)} && ` : '';
    return fetch + intoDoctor(['helm', 'template', path, ...flags], ...flags);
  });
  return charts.slice(0, 1).map(({ path }) => ({
    what: `${what}: ${someOf(charts.map((chart) => chart.path))}`,
    fix: `${runEach(commands)} Give helm the values and the namespace that you install with.`,
    at: `${join(path, 'Chart.yaml')}:1`,
  }));
}

/** The charts that may bring webhooks. */
export function unreadCharts(charts: readonly Chart[], namespace?: string): Unread[] {
  const holding = charts.filter(({ files }) => files.some(holdsWebhook));
  const pulling = charts.filter((each) => !holding.includes(each) && (lacksDependencies(each) || installsOthers(each)));
  return [
    ...toRender(holding, 'a Helm chart holds a webhook configuration, and must be rendered first', namespace),
    ...toRender(pulling, 'a Helm chart pulls in others, which are not in the input', namespace),
  ];
}

/** For an input that holds nothing else. */
export function everyChart(charts: readonly Chart[], namespace?: string): Unread[] {
  return toRender(charts, 'a Helm chart must be rendered first', namespace);
}
