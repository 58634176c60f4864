// Runs on a thread of its own, started by Reloader.
import { parentPort, workerData } from 'node:worker_threads';
import { messageOf } from '../errors.ts';
import { type Config, parseConfig } from './config.ts';

export type ParseResult = { config: Config } | { problem: string };

function parse({ text, file }: { text: string; file: string }): ParseResult {
  try {
    return { config: parseConfig(text, file) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

parentPort?.postMessage(parse(workerData));
