import { PARKED_KEY, REPLACED_KEY } from '../../engines/parking.ts';
import { isRecord } from '../../wire/json.ts';

/** As a selector's expression in JSON or YAML text, such as a ConfigMap's key or an Application's values hold. */
const KEY = `key["']?\\s*[:=]\\s*["']?(${PARKED_KEY}|${REPLACED_KEY})\\b`.replaceAll('.', '\\.');
const IN_TEXT = new RegExp(`^[^#\\n]*${KEY}`, 'm');

function holdsParking(value: unknown): boolean {
  if (typeof value === 'string') return value.includes('blackstart.io/') && IN_TEXT.test(value);
  if (Array.isArray(value)) return value.some(holdsParking);
  if (!isRecord(value)) return false;
  const parks = (value.key === PARKED_KEY || value.key === REPLACED_KEY) && value.operator === 'Exists';
  return parks || Object.values(value).some(holdsParking);
}

/** Whether applying a document would park webhooks. What was read from a cluster has a uid, and shows only its state. */
export function declaresParking(document: Record<string, unknown>): boolean {
  const { metadata } = document;
  return !(isRecord(metadata) && metadata.uid) && holdsParking(document);
}
