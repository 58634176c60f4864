import { release } from '../adoption/release.ts';
import { type JobOptions, openJob } from './installation.ts';

export async function run(engine: string, options: JobOptions): Promise<void> {
  await release(await openJob(engine, options));
}
