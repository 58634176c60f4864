import * as z from 'zod';
import { resolveConfig, type Written } from '../config/config.ts';
import { configSchema } from '../config/schema.ts';
import { section } from '../config/values.ts';
import type { Place } from '../manifests/place.ts';
import { isRecord } from '../wire/json.ts';
import { chartDefaults } from './files.ts';

type Values = Record<string, unknown>;

const DEFAULTS = chartDefaults();
/** The chart's top-level values. The last two are Helm's, for a chart that is a dependency of another. */
export const VALUE_KEYS = [...Object.keys(DEFAULTS), 'global', 'enabled'];

export const CHART_TLS = { certFile: '/etc/blackstart-tls/tls.crt', keyFile: '/etc/blackstart-tls/tls.key' };
/** Where the pods mount the ConfigMap. */
export const POD_DIRECTORY = '/etc/blackstart';

/** As Helm merges: tables key by key, anything else whole. A null removes a default, and stays where there is none. */
function coalesce(given: Values, defaults: Values): Values {
  const entries = Object.entries({ ...defaults, ...given })
    .filter(([key, value]) => value !== null || !Object.hasOwn(defaults, key))
    .map(([key, value]) => [key, isRecord(value) && isRecord(defaults[key]) ? coalesce(value, defaults[key]) : value]);
  return Object.fromEntries(entries);
}

const present = z
  .unknown()
  .refine((value) => value !== null, 'has no value, which the chart refuses. Give it one or remove the key.')
  .optional();
const setByChart = (to: string) => z.never({ error: `the chart sets this to ${to}. Remove the key.` }).optional();
const each = (keys: string[]) => Object.fromEntries(keys.map((key) => [key, present]));

/** What the chart refuses and a bare config may have. Its templates need each section that has defaults. */
const chartConfig = z.looseObject({
  ...each(Object.keys(DEFAULTS.config).filter((key) => isRecord(DEFAULTS.config[key]))),
  namespace: setByChart("the release's namespace"),
  tls: z.looseObject({ certFile: setByChart(CHART_TLS.certFile), keyFile: setByChart(CHART_TLS.keyFile) }).optional(),
  shutdownDelay: z.string({ error: 'must be a duration with a unit, such as 0s or 5s' }).optional(),
});
const chartValues = section(each(VALUE_KEYS));

/** The config that the chart renders from these values. Those outside `config` are checked only by name. */
export function readValues(values: Place, namespace: string): Written {
  const misplaced = values.keys.find((key) => Object.hasOwn(configSchema.shape, key));
  if (misplaced) values.get(misplaced).fail(`in the chart's values, "${misplaced}" belongs under "config".`);
  values.parse(chartValues, values.value ?? {});
  const place = values.get('config');
  const given = place.parse(chartConfig, place.value ?? {});
  const rendered = { ...coalesce(given, DEFAULTS.config), namespace, tls: { ...given.tls, ...CHART_TLS } };
  return { config: resolveConfig(place.parse(configSchema, rendered), POD_DIRECTORY), place };
}
