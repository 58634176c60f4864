import { z } from 'zod';
import { configSchema } from '../src/config/schema.ts';

type Node = Record<string, unknown>;

/** Describes the lenient spellings too, so that an editor or Helm accepts whatever the loader does. */
function widen(_key: string, node: Node): unknown {
  if (node?.anyCase) {
    const { anyCase: _, ...rest } = node;
    const names = node.enum as string[];
    const spellings = names.flatMap((name) => [name, name.toLowerCase(), name[0] + name.slice(1).toLowerCase()]);
    return { ...rest, enum: spellings };
  }
  if (!node?.takesOne) return node;
  const { takesOne: _, description, default: fallback, ...many } = node;
  return { description, default: fallback, anyOf: [many, node.items] };
}

export function configJsonSchema(): Node {
  const schema = z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' });
  return { title: 'Blackstart configuration', ...JSON.parse(JSON.stringify(schema, widen)) };
}
