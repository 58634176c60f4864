/** Sums the series of one metric, in Prometheus' text format, whose labels match. Undefined if there is none. */
export function sumMetric(
  exposition: string,
  name: string,
  labels: Record<string, string | RegExp> = {},
): number | undefined {
  let sum: number | undefined;
  for (const [, labelText = '', value] of exposition.matchAll(new RegExp(`^${name}(?:\\{(.*)\\})? (\\S+)$`, 'gm'))) {
    const found = new Map([...labelText.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map(([, key, text]) => [key, text]));
    const matches = Object.entries(labels).every(([key, wanted]) =>
      typeof wanted === 'string' ? found.get(key) === wanted : wanted.test(found.get(key) ?? ''),
    );
    if (matches) sum = (sum ?? 0) + Number(value);
  }
  return sum;
}
