/** Prints a check with its first counter-examples, and fails the run if there are any. */
export function expectNone(claim: string, offenders: readonly unknown[]): void {
  console.log(`${offenders.length === 0 ? 'ok    ' : 'FAILED'} ${claim}`);
  for (const offender of offenders.slice(0, 3)) console.log(`         ${JSON.stringify(offender)}`);
  if (offenders.length > 0) process.exitCode = 1;
}

export function expectThat(claim: string, holds: boolean): void {
  expectNone(claim, holds ? [] : ['it does not hold']);
}
