import { unique } from '../collections.ts';
import { durationFlag } from '../durations.ts';
import { UserError } from '../errors.ts';
import { listAllowances } from '../installation/allowances.ts';
import { type AllowanceRequest, checkAllowanceRequest, grant, revoke, settle } from '../operations/allow.ts';
import { type InstallationOptions, openInstallation } from '../operations/installation.ts';
import { printable } from '../text.ts';
import { type Allowance, isInForce } from '../verdict/allowance.ts';
import { type Format, print, printJson, printTable, shortTime } from './output.ts';

interface AllowFlags extends InstallationOptions {
  for?: string;
  reason?: string;
  list?: boolean;
  revoke?: string;
  timeout: string;
  output: Format;
}

function requestIn(namespaces: string[], { for: length, reason }: AllowFlags): AllowanceRequest {
  if (namespaces.length === 0 || length === undefined || reason === undefined)
    throw new UserError('say where, how long and why: blackstart allow NAMESPACE... --for 15m --reason TEXT');
  const request = { namespaces: unique(namespaces), forMs: durationFlag('--for', length), reason };
  checkAllowanceRequest(request);
  return request;
}

function stateOf(allowance: Allowance): string {
  if (allowance.revokedBy !== undefined) return `revoked by ${allowance.revokedBy}`;
  return isInForce(allowance, Date.now()) ? 'in force' : 'ended';
}

async function list(options: AllowFlags): Promise<void> {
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

export async function run(namespaces: string[], options: AllowFlags): Promise<void> {
  if ((options.list || options.revoke !== undefined) && namespaces.length > 0)
    throw new UserError(`${options.list ? '--list' : '--revoke'} takes no namespaces`);
  if (options.list) return list(options);
  const timeoutMs = durationFlag('--timeout', options.timeout);
  const request = options.revoke === undefined ? requestIn(namespaces, options) : undefined;
  const { api, config } = await openInstallation(options);
  const allowance = await (request ? grant(api, config, request) : revoke(api, config, options.revoke as string));
  const unconfirmed = await settle(api, config, allowance, request !== undefined, timeoutMs);

  if (options.output === 'json') printJson({ ...allowance, unconfirmed });
  else print(describe(allowance, request !== undefined));
  if (unconfirmed.length === 0) return;
  const lines = unconfirmed.map((why) => `\n- ${printable(why, 1000)}`).join('');
  throw new UserError(`that is stored, but was not seen to take effect everywhere within ${options.timeout}:${lines}`);
}
