import type { Metric, Registry } from 'prom-client';

export const BOUNDS = [
  0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30,
];

/** One series of a histogram. */
export class Tally {
  count = 0;
  sum = 0;
  readonly labels: Record<string, string>;
  /** The last bucket has no bound. */
  readonly buckets = new Float64Array(BOUNDS.length + 1);

  constructor(labels: Record<string, string>) {
    this.labels = labels;
  }

  observe(seconds: number): void {
    let index = 0;
    while (index < BOUNDS.length && seconds > (BOUNDS[index] as number)) index++;
    (this.buckets[index] as number)++;
    this.count++;
    this.sum += seconds;
  }
}

/** A histogram of seconds for the request path. prom-client's own checks and hashes the labels at every observation. */
export class Durations {
  readonly tallies: Tally[] = [];

  constructor(registry: Registry, name: string, help: string) {
    const metric = { name, help, type: 'histogram', aggregator: 'sum' };
    const get = async () => ({ ...metric, values: this.tallies.flatMap((tally) => samplesOf(name, tally)) });
    registry.registerMetric({ ...metric, get } as unknown as Metric);
  }

  series(labels: Record<string, string>): Tally {
    const tally = new Tally(labels);
    this.tallies.push(tally);
    return tally;
  }
}

function samplesOf(name: string, { labels, buckets, sum, count }: Tally): object[] {
  let below = 0;
  const cumulative = [...buckets].map((value, index) => {
    below += value;
    return { metricName: `${name}_bucket`, labels: { le: BOUNDS[index] ?? '+Inf', ...labels }, value: below };
  });
  return [
    ...cumulative,
    { metricName: `${name}_sum`, labels, value: sum },
    { metricName: `${name}_count`, labels, value: count },
  ];
}
