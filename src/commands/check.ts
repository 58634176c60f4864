import { loadConfig } from '../config/load.ts';
import { loadSettings } from '../config/settings.ts';
import { count, print } from './output.ts';

export function run(options: { config: string; skipFiles?: boolean }): void {
  const config = options.skipFiles ? loadConfig(options.config) : loadSettings(options.config).config;
  const own = config.rules.filter(({ name }) => !name.includes('/'));
  const presets = config.presets.join(', ') || 'none';
  print(
    `The config is valid: ${count(config.engines.length, 'engine')}, ${count(own.length, 'rule')}, presets: ${presets}.`,
  );
  if (!config.tls && !options.skipFiles) print('Note: it has no tls section, which serve needs.');
  if (!config.presets.includes('core')) print('Note: without the core preset, a cold start can still deadlock.');
}
