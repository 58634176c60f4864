import { PARKED_KEY, REPLACED_KEY } from '../../engines/parking.ts';
import { POLICY_NAME } from '../../plan/names.ts';
import { isRecord } from '../../wire/json.ts';

const KEYS: unknown[] = [PARKED_KEY, REPLACED_KEY];
/** As a selector's expression in JSON or YAML text, such as a ConfigMap's key or an Application's values hold. */
const KEY = `key["']?\\s*[:=]\\s*["']?(${KEYS.join('|')})\\b`.replaceAll('.', '\\.');
const IN_TEXT = new RegExp(`^[^#\\n]*${KEY}`, 'm');

function holdsParking(value: unknown): boolean {
  if (typeof value === 'string') return value.includes('blackstart.io/') && IN_TEXT.test(value);
  if (Array.isArray(value)) return value.some(holdsParking);
  if (!isRecord(value)) return false;
  const parks = KEYS.includes(value.key) && value.operator === 'Exists';
  // A Helm parameter sets one member of the expression.
  const setsKey = String(value.name).endsWith('.key') && KEYS.includes(value.value);
  return parks || setsKey || Object.values(value).some(holdsParking);
}

/** Whether applying a document would park webhooks. What was read from a cluster has a uid, and shows only its state. */
export function declaresParking(document: Record<string, unknown>): boolean {
  const { uid, name } = isRecord(document.metadata) ? document.metadata : ({} as Record<string, unknown>);
  return !uid && name !== POLICY_NAME && holdsParking(document);
}
