import http from 'node:http';
import https from 'node:https';
import { BlockList, isIP, type Socket } from 'node:net';
import { HttpProxyAgent } from 'http-proxy-agent';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { bareHost } from '../addresses.ts';
import { UserError } from '../errors.ts';

const SCHEMES = ['http:', 'https:', 'socks5:', 'socks5h:'];
const LOOPBACK = ['127.0.0.0/8', '::1'];

function inRange(host: string, address: string, bits: string | undefined): boolean {
  const family = isIP(address);
  const width = family === 4 ? 32 : 128;
  if (family === 0 || isIP(host) !== family || Number(bits) > width) return false;
  const type = family === 4 ? 'ipv4' : 'ipv6';
  const range = new BlockList();
  range.addSubnet(address, Number(bits ?? width), type);
  return range.check(host, type);
}

/** Whether an entry of NO_PROXY covers the server. Names are never resolved, and a malformed entry covers nothing. */
function covers(entry: string, server: URL): boolean {
  if (entry === '*') return true;
  const host = bareHost(server.hostname);
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network) return inRange(host, network, bits);
  const [, name = entry, port] = /^\[(.+)\]:(\d+)$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (server.port || (server.protocol === 'https:' ? '443' : '80'))) return false;
  if (isIP(name) || isIP(host)) return inRange(host, name, undefined);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

/** The error leaves the value out, since it may hold a password. */
function parseProxy(value: string, source: string): URL {
  const url = URL.parse(value);
  if (!url?.hostname || !SCHEMES.includes(url.protocol))
    throw new UserError(`${source} is not a URL that begins with http://, https:// or socks5://`);
  return url;
}

/**
 * The proxy on the way to the API server, by Go's rules, so that the settings that serve kubectl serve here too. The
 * libraries for Node differ from them on ranges, subdomains and loopback.
 */
export function forwardProxyFor(server: URL, proxyUrl: string | undefined, env = process.env): URL | undefined {
  if (proxyUrl) return parseProxy(proxyUrl, "the kubeconfig's proxy-url");
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const source = env[variable] ? variable : variable.toLowerCase();
  const value = env[source];
  if (!value || server.hostname === 'localhost') return undefined;
  const listed = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  const direct = [...LOOPBACK, ...listed.map((entry) => entry.trim()).filter(Boolean)];
  if (direct.some((entry) => covers(entry, server))) return undefined;
  return parseProxy(value.includes('://') ? value : `http://${value}`, source);
}

const POOL = { keepAlive: true, timeout: 30_000 };
/** As long as Go gives a connection to open. */
const TUNNEL_MS = 30_000;

class TunnelAgent extends HttpsProxyAgent<string> {
  readonly #opening = new Set<AbortController>();

  override async connect(...[request, options]: Parameters<HttpsProxyAgent<string>['connect']>): Promise<Socket> {
    // Ending a request does not end the tunnel that is being opened for it, which a silent proxy would hold for ever.
    const opening = new AbortController();
    const timer = setTimeout(() => opening.abort(new Error('the proxy did not answer')), TUNNEL_MS);
    this.#opening.add(opening);
    Object.assign(this.connectOpts, { signal: opening.signal });
    let status = 0;
    request.once('proxyConnect', ({ statusCode }) => {
      status = statusCode;
    });
    try {
      const socket = await super.connect(request, options);
      // The library would pass the refusal off as the API server's, and a 404 would then say that an object is gone.
      if (status !== 200) throw new Error(`the proxy answered HTTP ${status}`);
      return socket;
    } finally {
      clearTimeout(timer);
      this.#opening.delete(opening);
    }
  }

  override destroy(): void {
    for (const opening of this.#opening) opening.abort();
    super.destroy();
  }
}

/** The pool of connections to the API server. */
export async function agentFor(server: URL, proxy: URL | undefined): Promise<http.Agent> {
  const secure = server.protocol === 'https:';
  if (!proxy) return secure ? new https.Agent(POOL) : new http.Agent(POOL);
  if (!proxy.protocol.startsWith('socks'))
    return secure ? new TunnelAgent(proxy, { keepAlive: true }) : new HttpProxyAgent(proxy, { keepAlive: true });
  const { SocksProxyAgent } = await import('socks-proxy-agent');
  // Go leaves the server's name for the proxy to resolve, which this library calls socks5h.
  return new SocksProxyAgent(proxy.href.replace(/^socks5:/, 'socks5h:'), { keepAlive: true });
}
