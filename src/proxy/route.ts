import type { FailurePolicy } from '../rules/rule.ts';

export interface Route {
  engine: string;
  policy: FailurePolicy;
  /** The engine's own path and the query, exactly as they came. */
  path: string;
}

const ROUTE = /^\/([^/?]+)\/(fail|ignore)(?=[/?]|$)/;

export function parseRoute(url: string): Route | undefined {
  const found = ROUTE.exec(url);
  if (!found) return undefined;
  const rest = url.slice(found[0].length);
  return { engine: found[1] as string, policy: found[2] as FailurePolicy, path: rest[0] === '/' ? rest : `/${rest}` };
}
