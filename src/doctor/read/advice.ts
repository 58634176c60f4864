import { unique } from '../../collections.ts';
import { EXAMPLES } from '../../kube/omissions.ts';
import { commandLine } from '../../text.ts';

/** A path that no program takes for a flag. */
export function asArgument(path: string): string {
  return path.startsWith('-') ? `./${path}` : path;
}

export function intoDoctor(builder: string[], ...flags: string[]): string {
  return `${commandLine(...builder)} | ${commandLine('blackstart', 'doctor', '-f', '-', ...flags)}`;
}

/** The commands for as many as a finding names. */
export function runEach(commands: readonly string[]): string {
  const distinct = unique(commands);
  const shown = distinct.slice(0, EXAMPLES).map((command) => `\`${command}\``);
  return `Run ${shown.join(', then ')}${distinct.length > EXAMPLES ? ', and likewise for the others' : ''}.`;
}
