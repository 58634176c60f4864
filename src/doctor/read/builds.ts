import { dirname } from 'node:path';
import { groupBy } from '../../collections.ts';
import type { Configuration } from '../../kube/configurations.ts';
import type { Survey } from '../../kube/input.ts';
import { type Change, fieldsIn, type Kustomization, recordsIn } from '../../kube/kustomization.ts';
import { KIND_NAMES } from '../../kube/objects.ts';
import { someOf } from '../../kube/omissions.ts';
import type { Overlays } from '../../kube/overlays.ts';
import { isWebhookKind, showsWebhooks } from '../../kube/signs.ts';
import type { Unread } from '../snapshot.ts';
import { asArgument, intoDoctor, runEach } from './advice.ts';

/** The webhook configurations of each file, by its identity. */
export type Holdings = ReadonlyMap<string, readonly Configuration[]>;

/** A target's fields are regular expressions. One that is more than a plain name is taken to match. */
function mayMatch(pattern: unknown, value: string): boolean {
  return typeof pattern !== 'string' || !/^[\w.-]+$/.test(pattern) || pattern === value;
}

function namesWebhooks({ text, target }: Change): boolean {
  if (target) return typeof target.kind === 'string' && target.kind.includes('WebhookConfiguration');
  return showsWebhooks(text) || fieldsIn(text).some(({ kind }) => isWebhookKind(kind));
}

function mayTarget({ target }: Change, { kind, object }: Configuration): boolean {
  return (
    target !== undefined &&
    mayMatch(target.group, 'admissionregistration.k8s.io') &&
    mayMatch(target.kind, KIND_NAMES[kind]) &&
    mayMatch(target.name, object.metadata.name)
  );
}

/** What decides whether a webhook's server can start before the rest, and which namespaces its selector picks. */
function bearsOnServer({ text, target }: Change): boolean {
  const ofNamespace = target ? target.kind === 'Namespace' : /^kind: *Namespace\b/m.test(text);
  return /hostNetwork|tolerations/.test(text) || (ofNamespace && text.includes('labels'));
}

function changesPorts({ text, target }: Change, service: string): boolean {
  if (!text.includes('ports')) return false;
  if (target) return mayMatch(target.kind, 'Service') && mayMatch(target.name, service);
  return fieldsIn(text).some(({ kind, metadata }) => kind === 'Service' && recordsIn(metadata)[0]?.name === service);
}

/** If so, the ports in the Service's own file say nothing of those that it will have. */
export function patchesPorts(overlays: Overlays, service: string): boolean {
  return overlays.all.some(({ changes }) => changes.some((change) => changesPorts(change, service)));
}

function changesWebhooks(kustomization: Kustomization, overlays: Overlays, holdings: Holdings): boolean {
  const held = overlays.leavesOf(kustomization).flatMap((file) => holdings.get(file) ?? []);
  const services = held
    .flatMap(({ object }) => object.webhooks ?? [])
    .flatMap((hook) => hook.clientConfig.service ?? []);
  const bearsOnHeld = (change: Change): boolean =>
    held.some((each) => mayTarget(change, each) || bearsOnServer(change)) ||
    services.some(({ name }) => changesPorts(change, name));
  return overlays
    .layersOf(kustomization)
    .some(
      ({ changes, renames, namespace }) =>
        changes.some((change) => namesWebhooks(change) || bearsOnHeld(change)) ||
        (renames && held.length > 0) ||
        (namespace && services.some((service) => service.namespace !== namespace)),
    );
}

function toBuild(tops: readonly Kustomization[], what: string, overlays: Overlays): Unread[] {
  const commands = tops.map((top) => {
    const tree = overlays.treeOf(top);
    const helm = tree.some((each) => each.helm) ? ['--enable-helm'] : [];
    const loose = tree.some((each) => each.reachesOut) ? ['--load-restrictor=LoadRestrictionsNone'] : [];
    return intoDoctor(['kubectl', 'kustomize', ...helm, ...loose, asArgument(dirname(top.path))]);
  });
  return tops.slice(0, 1).map(({ path }) => ({
    what: `${what}: ${someOf(tops.map((top) => dirname(top.path)))}`,
    fix: runEach(commands),
    at: `${path}:1`,
  }));
}

/** The top-most kustomizations whose builds may hold other webhooks than their files show. */
export function unreadBuilds({ overlays, seen, exclusions }: Survey, holdings: Holdings): Unread[] {
  const changing = new Set(overlays.all.filter((each) => changesWebhooks(each, overlays, holdings)));
  const isUnseen = (leaf: string): boolean => !seen.has(leaf) && !exclusions.hasLeftOut(leaf);
  const causeOf = (top: Kustomization): string | undefined => {
    const tree = overlays.treeOf(top);
    if (tree.some((each) => each.broken)) return 'a kustomization cannot be parsed';
    if (tree.some((each) => changing.has(each)))
      return 'a kustomization changes a webhook configuration or its server, and must be built first';
    if (tree.some((each) => each.remote || each.helm) || overlays.leavesOf(top).some(isUnseen))
      return 'a kustomization pulls in resources or charts that are not in the input';
    return undefined;
  };
  return [...groupBy(overlays.tops, causeOf)].flatMap(([what, tops]) => (what ? toBuild(tops, what, overlays) : []));
}

/** For an input that holds nothing else. */
export function everyBuild({ overlays }: Survey): Unread[] {
  return toBuild(overlays.tops, 'a kustomization must be built first', overlays);
}
