import { parseConfig } from '../../src/config/load.ts';

/** A config with a default Kyverno, unless `keys` name other engines. */
export function configWith(keys = {}) {
  return parseConfig(JSON.stringify({ engines: [{ name: 'kyverno', type: 'kyverno' }], ...keys }), 'config.json');
}
