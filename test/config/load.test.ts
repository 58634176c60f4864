import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadConfig } from '../../src/chart/load.ts';
import { parseConfig } from '../../src/config/config.ts';
import { tempFolder } from '../support/folder.ts';

const clean = `engines:
  - name: local
    url: https://127.0.0.1:8443
presets: [core]
rules:
  - name: monitoring
    namespaces: [monitoring]
    operations: [CREATE]
`;
const load = (content) => loadConfig(join(tempFolder({ 'config.yaml': content }), 'config.yaml'));

test('defaults are filled in, and paths start from the file', () => {
  const config = parseConfig(`${clean}tls: { certFile: tls.crt, keyFile: ../tls.key }`, '/etc/proxy/config.yaml');
  expect(config).toMatchObject({
    listen: { port: 9743 },
    admin: { port: 9744 },
    tls: { certFile: '/etc/proxy/tls.crt', keyFile: '/etc/tls.key' },
    limits: { maxBody: 32 * 2 ** 20 },
  });
  expect(config.rules.at(-1)).toEqual({
    name: 'monitoring',
    namespaces: ['monitoring'],
    operations: ['CREATE'],
    during: 'cold-start',
    maxDuration: 1_800_000,
    lifeline: false,
  });
});

test.each([
  ['CRLF', clean.replaceAll('\n', '\r\n')],
  ['a BOM', `\ufeff${clean}`],
  ['UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le')],
  ['document markers', `---\n${clean}---\n`],
  ['JSON', JSON.stringify(parse(clean), null, '\t')],
  ['a lower-case operation', clean.replace('CREATE', 'create')],
  ['one value for each list', clean.replace(/[[\]]/g, '')],
  ['a section with nothing in it', `${clean}limits:\n  # maxBody: 1Mi\n`],
])('%s reads like the clean file', async (_name, content) => {
  expect(await load(content)).toEqual(await load(clean));
});

describe('an error names the line and the way out', () => {
  test.each([
    ['namespaces:', 'namespace:', /:7: rules\[0\]: unknown key "namespace". Did you mean "namespaces"\?/],
    ['[core]', '[core, calcio]', /:4: .*unknown preset "calcio". Did you mean "calico"\?/],
    ['CREATE', 'CRAETE', /:8: .*Did you mean "CREATE"\?/],
    ['operations: [CREATE]', 'resources: [deployments]', /:8: .*Did you mean "deployments.apps"\?/],
    ['operations: [CREATE]', 'engines: [locl]', /:8: .*unknown engine "locl". Did you mean "local"\?/],
    ['operations: [CREATE]', 'maxDuration: 30', /:8: .*with a unit/],
    ['operations: [CREATE]', 'users:', /:8: .*has no value/],
    ['operations: [CREATE]', 'users: []', /:8: .*list is empty/],
    ['operations: [CREATE]', 'name: again', /:8: not valid YAML/],
    ['    operations: [CREATE]', '  - { name: monitoring, resources: pods }', /:8: .*duplicate name "monitoring"/],
    ['namespaces: [monitoring]', 'users: [alice]', /:6: .*neither namespaces nor resources/],
    ['[monitoring]', '["team-*"]\n    lifeline: true', /:7: .*must name its namespaces exactly/],
    ['presets', '    downAfter: 10ms\npresets', /:4: .*downAfter.*at least 1s/],
    ['https:', 'http:', /:3: .*must be an https:\/\/ URL/],
    ['presets', '---\npresets', /:5: a second YAML document/],
    ['presets: [core]', 'admin: { port: 9743 }', /port 9743 is given twice/],
  ])('%s as %j', async (from, to, message) => {
    await expect(load(clean.replace(from, to))).rejects.toThrow(message);
  });
});
