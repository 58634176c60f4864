#!/usr/bin/env node
import { basename } from 'node:path';
import { CommanderError } from 'commander';
import { createProgram } from './cli/program.ts';
import { UserError } from './errors.ts';

// A reader such as `head` may close the pipe early, and a terminal may hang up while a rescue has webhooks to put back.
for (const stream of [process.stdout, process.stderr])
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && error.code !== 'EIO') throw error;
  });

try {
  const isPlugin = basename(process.argv[1] ?? '').startsWith('kubectl-');
  await createProgram(isPlugin ? 'kubectl blackstart' : undefined).parseAsync();
} catch (error) {
  if (error instanceof UserError) process.stderr.write(`blackstart: ${error.message}\n`);
  else if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode;
}
