import { checkWish, grant, revoke, settle, type Wish } from '../adoption/allowing.ts';
import { UserError } from '../errors.ts';
import { listAllowances } from '../kube/allowances.ts';
import { printable } from '../text.ts';
import { type Allowance, isInForce } from '../verdict/allowance.ts';
import { durationFlag, type InstallationOptions, openInstallation } from './installation.ts';
import { type Format, print, printJson, printTable, shortTime } from './output.ts';

interface Options extends InstallationOptions {
  for?: string;
  reason?: string;
  list?: boolean;
  revoke?: string;
  timeout: string;
  output: Format;
}

function wishOf(namespaces: string[], { for: length, reason }: Options): Wish {
  if (namespaces.length === 0 || length === undefined || reason === undefined)
    throw new UserError('say where, how long and why: blackstart allow NAMESPACE... --for 15m --reason TEXT');
  const wish = { namespaces: [...new Set(namespaces)], forMs: durationFlag('--for', length), reason };
  checkWish(wish);
  return wish;
}

function stateOf(allowance: Allowance): string {
  if (allowance.revokedBy !== undefined) return `revoked by ${allowance.revokedBy}`;
  return isInForce(allowance, Date.now()) ? 'in force' : 'ended';
}

async function list(options: Options): Promise<void> {
  const { api, config } = await openInstallation(options);
  const { enabled } = config.allow;
  const allowances = await listAllowances(api, config);
  if (options.output === 'json') {
    const withState = allowances.map((each) => ({ ...each, inForce: enabled && isInForce(each, Date.now()) }));
    return printJson({ enabled, allowances: withState });
  }
  const rows = allowances.map((each) => {
    const { id, namespaces, from, until, author, reason } = each;
    return [id, namespaces.join(','), shortTime(from), shortTime(until), stateOf(each), author, reason];
  });
  if (rows.length > 0) printTable([['ID', 'NAMESPACES', 'FROM', 'UNTIL', 'STATE', 'AUTHOR', 'REASON'], ...rows]);
  else print('There are no allowances.');
  if (!enabled) print('Allowances are turned off in this installation, so none has any effect.');
}

function describe(allowance: Allowance, granted: boolean): string {
  const { id, namespaces, until, author, revokedBy } = allowance;
  if (!granted) return `Allowance ${id} ${revokedBy === undefined ? 'had already ended' : 'is revoked'}.`;
  return [
    `Allowance ${id}, by ${author}: until ${shortTime(until)}, writes to ${namespaces.join(', ')} are admitted unchecked while an engine is down.`,
    `To end it sooner: blackstart allow --revoke ${id}`,
  ].join('\n');
}

export async function run(namespaces: string[], options: Options): Promise<void> {
  if ((options.list || options.revoke !== undefined) && namespaces.length > 0)
    throw new UserError(`${options.list ? '--list' : '--revoke'} takes no namespaces`);
  if (options.list) return list(options);
  const timeoutMs = durationFlag('--timeout', options.timeout);
  const wish = options.revoke === undefined ? wishOf(namespaces, options) : undefined;
  const { api, config } = await openInstallation(options);
  const allowance = await (wish ? grant(api, config, wish) : revoke(api, config, options.revoke as string));
  const unconfirmed = await settle(api, config, allowance, { wanted: wish !== undefined, timeoutMs });

  if (options.output === 'json') printJson({ ...allowance, unconfirmed });
  else print(describe(allowance, wish !== undefined));
  if (unconfirmed.length === 0) return;
  const lines = unconfirmed.map((why) => `\n- ${printable(why, 1000)}`).join('');
  throw new UserError(`that is stored, but was not seen to take effect everywhere within ${options.timeout}:${lines}`);
}
