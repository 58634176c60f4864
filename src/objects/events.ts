interface Reference {
  apiVersion: string;
  kind: string;
  name: string;
  namespace?: string;
  uid?: string | null;
}

export function eventAbout(
  involvedObject: Reference,
  name: string,
  says: Record<'type' | 'reason' | 'message', string>,
) {
  const now = new Date().toISOString();
  const source = { component: 'blackstart' };
  return { metadata: { name }, involvedObject, ...says, source, firstTimestamp: now, lastTimestamp: now, count: 1 };
}
