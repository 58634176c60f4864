import { type Config, engineNamed } from '../config/config.ts';
import { UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { adopt, whyNotAdopted } from '../operations/adopt.ts';
import { openInstallation } from '../operations/installation.ts';
import { type Handover, type HandoverOptions, type HandoverReport, type JobBasis, runHandover } from './handover.ts';
import { print, printJson } from './output.ts';

interface AdoptFlags extends HandoverOptions {
  all?: boolean;
}

function adopting(name: string, { api, config }: { api: KubeApi; config: Config }, basis: JobBasis): Handover {
  const job = { ...basis, api, namespace: config.namespace, engine: engineNamed(config, name) };
  return { perform: () => adopt(job, config), problems: () => whyNotAdopted(job, config) };
}

/** Stops at the first engine that is refused. The earlier ones stay adopted, and a second run passes over them. */
async function adoptAll(options: AdoptFlags): Promise<void> {
  const engines: HandoverReport[] = [];
  const problems: string[] = [];
  try {
    const installation = await openInstallation(options);
    for (const [index, { name }] of installation.config.engines.entries()) {
      if (options.output === 'text' && !options.check) print(`${index > 0 ? '\n' : ''}Engine "${name}":`);
      const open = async (basis: JobBasis) => adopting(name, installation, basis);
      await runHandover(name, 'adopted', options, open, (report) => engines.push(report));
    }
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    problems.push(error.message);
    throw options.check ? new UserError(error.message, 2) : error;
  } finally {
    const done = problems.length === 0 && engines.every((each) => each.done);
    if (options.output === 'json') printJson({ done, engines, problems });
  }
}

export async function run(name: string | undefined, options: AdoptFlags): Promise<void> {
  if (name === undefined && options.all) return adoptAll(options);
  if (name === undefined || options.all) throw new UserError('name one engine, or pass --all');
  return runHandover(name, 'adopted', options, async (basis) => adopting(name, await openInstallation(options), basis));
}
