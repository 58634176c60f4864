import type { Size } from './reviews.ts';
import type { Rig } from './rig.ts';

export type Row = Record<string, string | number>;

export interface Target {
  measure: string;
  target: string;
  figure: string;
  /** Absent when the run could not tell. */
  met?: boolean;
}

export interface Result {
  rows: Row[];
  targets: Target[];
  notes?: string[];
  /** The version that was measured, if it is not the one that runs the scenario. */
  node?: string;
}

/** Flags that replace a scenario's own numbers. */
export interface Knobs {
  rounds?: number;
  seconds?: number;
  sizes?: Size[];
  revision?: string;
}

export type Scenario = (rig: Rig, knobs: Knobs) => Promise<Result>;

export function figure(value: number): string {
  return Math.round(value).toLocaleString('en-US');
}

export interface Comparison {
  ours: number;
  theirs: number | undefined;
  unit: string;
  /** Whose figure `theirs` is, as a possessive. */
  whose: string;
}

export function atMost(limit: number, measure: string, { ours, theirs, unit, whose }: Comparison): Target {
  const target = `at most ${limit} × ${whose}`;
  if (theirs === undefined) return { measure, target, figure: `${figure(ours)} ${unit}` };
  const both = `${figure(ours)} against ${figure(theirs)} ${unit}`;
  return { measure, target, figure: `${(ours / theirs).toFixed(2)} × (${both})`, met: ours <= theirs * limit };
}

export const COLUMNS = {
  addedP50: 'Added p50, µs',
  addedP99: 'Added p99, µs',
  p50: 'p50, µs',
  p99: 'p99, µs',
  p999: 'p99.9, µs',
  perSecond: 'Reviews/s',
  cpu: 'CPU per review, µs',
  cpuBeforeReadyMs: 'CPU before ready, ms',
  millicores: 'CPU, millicores',
  residentMb: 'Resident, MB',
};
type Figures = Partial<Record<keyof typeof COLUMNS, number>>;

export function columnsOf(measurement: Figures): Row {
  const present = Object.entries(COLUMNS).filter(([key]) => key in measurement);
  return Object.fromEntries(present.map(([key, title]) => [title, Math.round(measurement[key as 'p50'] as number)]));
}

/** One row for each contender, with its name under `heading`. */
export function rowsOf(heading: string, measurements: Record<string, Figures>): Row[] {
  return Object.entries(measurements).map(([name, each]) => ({ [heading]: name, ...columnsOf(each) }));
}

export function under(limit: number, measure: string, value: number, unit: string): Target {
  return { measure, target: `under ${limit} ${unit}`, figure: `${figure(value)} ${unit}`, met: value < limit };
}
