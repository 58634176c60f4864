import { configJsonSchema } from '../src/config/json-schema.ts';

/** Contents by path. `npm run generate` writes them, and CI fails if a committed one differs. */
export function generatedFiles(): Record<string, string> {
  return { 'config.schema.json': `${JSON.stringify(configJsonSchema(), null, 2)}\n` };
}
