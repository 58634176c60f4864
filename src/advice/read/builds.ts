// Charts and kustomizations are not built here. Where one may bring or change webhooks, the report names the command.
import { readFileSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { groupBy, unique } from '../../collections.ts';
import { orNothing } from '../../errors.ts';
import { textOrNothing } from '../../manifests/files.ts';
import { type Chart, identityOf, isWithin, statOf } from '../../manifests/folder.ts';
import type { InputSurvey } from '../../manifests/input.ts';
import type { Kustomization } from '../../manifests/kustomize.ts';
import { showsWebhooks } from '../../manifests/omissions.ts';
import { placesIn } from '../../manifests/place.ts';
import type { Unread } from '../../model/snapshot.ts';
import { commandLine, EXAMPLES } from '../../text.ts';
import { unreadOf } from '../finding.ts';
import type { Inventory } from './inventory.ts';
import { showsRelease } from './releases.ts';

/** A path that no program takes for a flag. */
const asArgument = (path: string): string => (path.startsWith('-') ? `./${path}` : path);

function intoDoctor(builder: string[], ...flags: string[]): string {
  return `${commandLine(...builder)} | ${commandLine('blackstart', 'doctor', '-f', '-', ...flags)}`;
}

interface Build {
  folder: string;
  file: string;
  command: string;
}

function toRun(what: string, builds: readonly Build[], more = ''): Unread[] {
  const commands = unique(builds.map(({ command }) => `\`${command}\``));
  const others = commands.length > EXAMPLES ? ', and likewise for the others' : '';
  const named = builds.map(({ folder, file }) => ({ name: folder, at: `${file}:1` }));
  return unreadOf(what, named, `Run ${commands.slice(0, EXAMPLES).join(', then ')}${others}.${more}`);
}

/** Helm's own limit on an unpacked chart. */
const LARGEST_CHART = 100 * 2 ** 20;

function holdsWebhook(file: string): boolean {
  if (!file.endsWith('.tgz')) return /\.(ya?ml|json|tpl)$/i.test(file) && showsWebhooks(textOrNothing(file));
  const tar = orNothing(() => gunzipSync(readFileSync(file), { maxOutputLength: LARGEST_CHART }));
  // A tar holds its files' text as it is, after padding of zeros.
  return !tar || showsWebhooks(tar.toString('latin1').replace(/\0+/g, '\n'));
}

function installsOthers({ files }: Chart): boolean {
  const isTemplate = (file: string): boolean => dirname(file).split(sep).includes('templates');
  return files.some((file) => isTemplate(file) && basename(file) !== 'NOTES.txt' && showsRelease(textOrNothing(file)));
}

function dependenciesIn(file: string): string[] {
  const documents = orNothing(() => placesIn(textOrNothing(file), file, 'kubectl')) ?? [];
  return documents.flatMap((each) => each.get('dependencies').items.map((item) => item.get('name').text));
}

function lacksDependencies({ path, files }: Chart): boolean {
  const isVendored = (start: string): boolean =>
    files.some((file) => file.startsWith(start + sep) || (file.startsWith(`${start}-`) && file.endsWith('.tgz')));
  return ['Chart.yaml', 'requirements.yaml']
    .flatMap((name) => dependenciesIn(join(path, name)))
    .some((name) => !isVendored(join(path, 'charts', name)));
}

function whyRender(chart: Chart): string | undefined {
  if (chart.files.some(holdsWebhook)) return 'a Helm chart holds a webhook configuration, and must be rendered first';
  return lacksDependencies(chart) || installsOthers(chart)
    ? 'a Helm chart pulls in others, which are not in the input'
    : undefined;
}

/** The charts that may bring webhooks, or with `all` every one. */
export function unreadCharts({ charts }: InputSurvey, namespace: string | undefined, all = false): Unread[] {
  const flags = namespace ? ['--namespace', namespace] : [];
  const buildOf = (chart: Chart): Build => {
    const path = asArgument(chart.path);
    const fetch = lacksDependencies(chart) ? `${commandLine('helm', 'dependency', 'update', path)} && ` : '';
    const command = fetch + intoDoctor(['helm', 'template', path, ...flags], ...flags);
    return { folder: chart.path, file: join(chart.path, 'Chart.yaml'), command };
  };
  return [...groupBy(charts, all ? () => 'a Helm chart must be rendered first' : whyRender)].flatMap(([what, group]) =>
    what ? toRun(what, group.map(buildOf), ' Give helm the values and the namespace that you install with.') : [],
  );
}

/** The top-most kustomizations whose builds may hold other webhooks than their files show, or with `all` every one. */
export function unreadBuilds(survey: InputSurvey, { webhooksByFile }: Inventory, all = false): Unread[] {
  const { kustomizations, seen, exclusions } = survey;
  const whyBuild = (top: Kustomization): string | undefined => {
    const tree = kustomizations.treeOf(top);
    const leaves = tree.flatMap(({ includes }) => includes).filter((each) => !kustomizations.all.has(each));
    const held = leaves.flatMap((file) => webhooksByFile.get(file) ?? []);
    const moves = (to: string | undefined): boolean =>
      held.some(({ clientConfig: { service } }) => to && service && service.namespace !== to);
    if (tree.some(({ broken }) => broken)) return 'a kustomization cannot be parsed';
    const alters = ({ changes, namespace }: Kustomization): boolean =>
      (changes && held.length > 0) || changes.includes('WebhookConfiguration') || moves(namespace);
    if (tree.some(alters))
      return 'a kustomization may change a webhook configuration or its server, and must be built first';
    const pulls =
      tree.some((each) => each.pulls) || leaves.some((leaf) => !seen.has(leaf) && !exclusions.hasLeftOut(leaf));
    return pulls ? 'a kustomization pulls in resources or charts that are not in the input' : undefined;
  };
  // Flux lets a kustomization name a file outside its folder, and kubectl does only with a flag.
  const reachesOut = ({ path, includes, inputs }: Kustomization): boolean =>
    [...includes, ...inputs].some((each) => !isWithin(each, identityOf(dirname(path))) && statOf(each)?.isFile());
  const buildOf = (top: Kustomization): Build => {
    const [tree, folder] = [kustomizations.treeOf(top), dirname(top.path)];
    const helm = tree.some((each) => each.helm) ? ['--enable-helm'] : [];
    const loose = tree.some(reachesOut) ? ['--load-restrictor=LoadRestrictionsNone'] : [];
    const command = intoDoctor(['kubectl', 'kustomize', ...helm, ...loose, asArgument(folder)]);
    return { folder, file: top.path, command };
  };
  const causes = groupBy(kustomizations.tops, all ? () => 'a kustomization must be built first' : whyBuild);
  return [...causes].flatMap(([what, tops]) => (what ? toRun(what, tops.map(buildOf)) : []));
}
