import { explain } from '../../src/advice/explain/explain.ts';
import { engineNamed, parseConfig } from '../../src/config/config.ts';

/** A config with a default Kyverno, unless `keys` name other engines. */
export function configWith(keys = {}) {
  return parseConfig(JSON.stringify({ engines: [{ name: 'kyverno', type: 'kyverno' }], ...keys }), 'config.json');
}

/** What `explain` says of a request that goes through the proxy, in each state. */
export function statesOf(config, request, engine = 'kyverno') {
  return explain(config, { ...engineNamed(config, engine), route: 'all' }, request)[0].states;
}
