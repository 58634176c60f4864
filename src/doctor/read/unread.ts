import type { Survey } from '../../kube/input.ts';
import { type Omission, someOf, whyOmitted } from '../../kube/omissions.ts';
import { holdsVariables } from '../../kube/signs.ts';
import type { Unread } from '../snapshot.ts';
import { everyBuild, unreadBuilds } from './builds.ts';
import { everyChart, unreadCharts } from './charts.ts';
import type { Inventory } from './inventory.ts';

const FILL_IN = 'pipe the result to `blackstart doctor -f -`. If it is not installed, leave it out with --exclude.';

function skippedWebhooks(omissions: readonly Omission[]): Unread[] {
  const skipped = omissions.filter(({ webhook }) => webhook);
  const names = skipped.map((each) => `${each.at} (${whyOmitted(each)})`);
  return skipped.slice(0, 1).map(({ at }) => ({
    what: `what may be a webhook configuration had to be skipped: ${someOf(names)}`,
    fix: `Repair, render, build or decrypt it, and ${FILL_IN}`,
    at,
  }));
}

function unfilled({ configurations }: Inventory): Unread[] {
  const places = [...configurations.values()]
    .flat()
    .filter(({ configuration: { object } }) => !object.metadata.uid && holdsVariables(object.webhooks))
    .map(({ at }) => at);
  return places.slice(0, 1).map((at) => ({
    what: `a webhook configuration has unfilled variables, and is judged as it is written: ${someOf(places)}`,
    fix: `Fill them in, and ${FILL_IN}`,
    at,
  }));
}

function rivals({ configurations, places }: Inventory): Unread[] {
  const contested = [...configurations].filter(([, versions]) => versions.length > 1);
  const names = contested.map(([key, versions]) => `${key} (${someOf(versions.map(({ at }) => at))})`);
  return contested.slice(0, 1).map(([key, versions]) => ({
    what: `a folder holds differing versions of a webhook configuration, of which only one is judged: ${someOf(names)}`,
    fix: "Give -f the folder of one cluster or overlay at a time, or leave the others' out with --exclude.",
    at: versions.find(({ at }) => at !== places.get(key))?.at,
  }));
}

/** All that may hold or change webhooks and could not be read, with one entry for each cause. */
export function unreadOf(inventory: Inventory, survey: Survey | undefined, namespace: string | undefined): Unread[] {
  // A namespace that the user gave is no guess.
  const homeless = namespace ? [] : [...inventory.homeless];
  const ofObjects = [
    ...rivals(inventory),
    ...unfilled(inventory),
    ...inventory.releases.unread(survey?.seen ?? new Set(), homeless),
  ];
  if (!survey) return ofObjects;
  const unread = [
    ...skippedWebhooks(survey.omissions),
    ...unreadCharts(survey.charts, namespace),
    ...unreadBuilds(survey, inventory.holdings),
    ...ofObjects,
  ];
  return unread.length > 0 || inventory.total > 0
    ? unread
    : [...everyChart(survey.charts, namespace), ...everyBuild(survey)];
}
