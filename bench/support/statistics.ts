export function quantile(values: readonly number[], share: number): number {
  return Float64Array.from(values).sort()[Math.max(Math.ceil(values.length * share) - 1, 0)] as number;
}

export function median(values: readonly number[]): number {
  return (
    (quantile(values, 0.5) -
      quantile(
        values.map((value) => -value),
        0.5,
      )) /
    2
  );
}

/** In microseconds. */
export function percentiles(timesMs: readonly number[]): Record<'p50' | 'p99' | 'p999', number> {
  const at = (share: number): number => quantile(timesMs, share) * 1000;
  return { p50: at(0.5), p99: at(0.99), p999: at(0.999) };
}

/** The time that a proxy adds, percentile by percentile. */
export function addedTo(
  direct: Record<'p50' | 'p99', number>,
  through: Record<'p50' | 'p99', number>,
): Record<'addedP50' | 'addedP99', number> {
  return { addedP50: through.p50 - direct.p50, addedP99: through.p99 - direct.p99 };
}

/** The median of every figure. */
export function medians<Figures extends Record<string, number>>(rounds: Figures[]): Figures {
  const keys = Object.keys(rounds[0] ?? {});
  return Object.fromEntries(keys.map((key) => [key, median(rounds.map((each) => each[key] as number))])) as Figures;
}

/** So that no contender always follows the same one. */
export function shuffled<Item>(items: readonly Item[]): Item[] {
  const drawn = items.map((item) => ({ item, lot: Math.random() }));
  return drawn.sort((a, b) => a.lot - b.lot).map(({ item }) => item);
}

/**
 * Measures each contender once a round, starting with the next one each time, so that the machine's drift falls on all
 * alike. Gives the median of every figure.
 */
export async function alternate<Name extends string, Figures extends Record<string, number>>(
  names: readonly Name[],
  rounds: number,
  measure: (name: Name) => Promise<Figures>,
): Promise<Record<Name, Figures>> {
  const taken = names.map((): Figures[] => []);
  for (let turn = 0; turn < rounds * names.length; turn++) {
    const index = (turn + Math.floor(turn / names.length)) % names.length;
    taken[index]?.push(await measure(names[index] as Name));
  }
  return Object.fromEntries(names.map((name, index) => [name, medians(taken[index] ?? [])])) as Record<Name, Figures>;
}

/**
 * The centre of paired differences, and half of its 95% confidence interval. This is the Hodges-Lehmann estimate: nearly as
 * sharp as a mean, but a round in which the machine stalled does not move it.
 */
export function estimate(differences: readonly number[]): { value: number; margin: number } {
  const count = differences.length;
  const averages = differences.flatMap((a, index) => differences.slice(index).map((b) => (a + b) / 2));
  const reach = (1.96 * Math.sqrt((count * (count + 1) * (2 * count + 1)) / 24)) / averages.length;
  const [low, high] = [quantile(averages, Math.max(0.5 - reach, 0)), quantile(averages, Math.min(0.5 + reach, 1))];
  return { value: median(averages), margin: (high - low) / 2 };
}
