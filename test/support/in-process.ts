import { CommanderError } from 'commander';
import { vi } from 'vitest';
import { createProgram } from '../../src/cli/program.ts';
import { UserError } from '../../src/errors.ts';

/** Gives what `runCli` does, without the cost of a process. */
export async function runHere(args, folder) {
  const result = { code: 0, stdout: '', stderr: '' };
  const spies = ['stdout', 'stderr'].map((stream) =>
    vi.spyOn(process[stream], 'write').mockImplementation((text) => {
      result[stream] += text;
      return true;
    }),
  );
  const before = process.cwd();
  try {
    if (folder) process.chdir(folder);
    await createProgram().parseAsync(args, { from: 'user' });
    result.code = process.exitCode ?? 0;
  } catch (error) {
    if (error instanceof UserError) result.stderr += `blackstart: ${error.message}\n`;
    else if (!(error instanceof CommanderError)) throw error;
    result.code = error.exitCode;
  } finally {
    process.chdir(before);
    process.exitCode = undefined;
    for (const spy of spies) spy.mockRestore();
  }
  return result;
}
