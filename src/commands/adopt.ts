import { adopt } from '../adoption/adopt.ts';
import { type JobOptions, openJob } from './installation.ts';

export async function run(engine: string, options: JobOptions): Promise<void> {
  await adopt(await openJob(engine, options));
}
