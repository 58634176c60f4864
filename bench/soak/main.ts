import { Command } from 'commander';
import { positive } from '../support/flags.ts';
import { Rig } from '../support/rig.ts';
import { abuse } from './abuse.ts';
import { storm } from './storm.ts';

const { short, seed } = new Command('npm run soak --')
  .option('--short', 'meet each trouble once, in place of twenty times')
  .option('--seed <number>', 'decides the requests and the order of the troubles', positive, 1)
  .parse()
  .opts<{ short?: boolean; seed: number }>();

await Rig.run((rig) => storm(rig, seed, short ? 1 : 20));
await Rig.run(abuse);
