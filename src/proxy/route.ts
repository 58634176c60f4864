import { timeAllowed } from '../admission/deadline.ts';
import type { FailurePolicy } from '../rules/rule.ts';

export interface Route {
  engine: string;
  policy: FailurePolicy;
  /** The engine's own path and the query, exactly as they came. */
  path: string;
  allowedMs: number;
}

const ROUTE = /^\/([^/?]+)\/(fail|ignore)(?=[/?]|$)/;
/** An API server uses one URL for each webhook and timeout. */
const MOST_REMEMBERED = 256;
const remembered = new Map<string, Route>();

export function parseRoute(url: string): Route | undefined {
  const known = remembered.get(url);
  if (known) return known;
  const found = ROUTE.exec(url);
  if (!found) return undefined;
  const rest = url.slice(found[0].length);
  const path = rest[0] === '/' ? rest : `/${rest}`;
  const route = { engine: found[1] as string, policy: found[2] as FailurePolicy, path, allowedMs: timeAllowed(path) };
  if (remembered.size === MOST_REMEMBERED) remembered.clear();
  remembered.set(url, route);
  return route;
}
