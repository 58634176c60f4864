import { isIP } from 'node:net';

/** A URL puts an IPv6 address in brackets. Sockets and certificates take it bare. */
export function bareHost(host: string): string {
  const inner = host.slice(1, -1);
  return host === `[${inner}]` && isIP(inner) === 6 ? inner : host;
}

export function hostAndPort(host: string, port: number | string): string {
  return isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`;
}
