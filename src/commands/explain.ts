import type { Config } from '../config/config.ts';
import { loadConfig } from '../config/load.ts';
import { UserError } from '../errors.ts';
import type { ClusterOptions } from '../kube/credentials.ts';
import type { Explanation } from '../verdict/explain.ts';
import { type Format, print, printJson, printTable } from './output.ts';
import { type RequestFields, readRequests, requestInWords, resultsOf, routeInWords } from './requests.ts';
import { readSources } from './sources.ts';

interface Options extends RequestFields, ClusterOptions {
  config?: string;
  engine?: string;
  sources?: string[];
  output: Format;
}

function inWords({ verdict, rule, for: duration, until, after }: Explanation): string {
  if (verdict === 'passed') return 'the engine decides';
  if (verdict === 'failed_closed') return 'refused: no rule is open';
  const span = after ? `after ${after}` : duration !== 'unlimited' && `for the first ${duration}`;
  const when = [span, until && `until ${until}`].filter(Boolean).join(', ') || 'with no time limit';
  return `admitted unchecked under rule ${rule}, ${when}`;
}

async function installedConfig(options: ClusterOptions): Promise<Config> {
  const { findInstalledConfig } = await import('./installation.ts');
  return findInstalledConfig(options).catch((error: unknown) => {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(`with no --config, the installed config is used: ${error.message}`);
  });
}

export async function run(file: string | undefined, options: Options): Promise<void> {
  if (options.config !== undefined && (options.kubeconfig || options.context))
    throw new UserError('--config is read in place of a cluster. Leave out --kubeconfig and --context, or --config.');
  const given = options.config === undefined ? undefined : await loadConfig(options.config);
  const requests = await readRequests(file, options, '--namespace ""');
  const config = given ?? (await installedConfig(options));
  const pairs = options.sources && (await readSources(options.sources, config, options.engine)).pairs;
  const results = resultsOf(config, requests, options.engine, pairs);
  if (options.output === 'json') {
    printJson({ results });
    return;
  }
  for (const result of results) {
    print(requestInWords(result));
    printTable(
      result.states.map((each) => [each.state, each.verdict, inWords(each)]),
      '  ',
    );
    if (result.why) print(`  ${routeInWords(result)}`);
  }
}
