import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { waitFor } from '../../test/cluster/support/processes.ts';
import { buildRival } from './builds.ts';
import { freePort } from './processes.ts';
import { LOOPBACK, type Rig, type Server } from './rig.ts';

/** Buffers hold the largest review, so that nothing goes through a temporary file. */
function nginx({ folder }: Rig, port: number, engine: string): string {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (use) => `${use}_temp_path ${folder}/${use};`,
  );
  return `
    daemon off; master_process off; pid ${folder}/nginx.pid; error_log stderr error;
    events {}
    http {
      access_log off; ${temporary.join(' ')}
      keepalive_requests 1000000000; client_max_body_size 32m; client_body_buffer_size 2m;
      upstream engine { server ${engine}; keepalive 64; keepalive_requests 1000000000; }
      server {
        listen ${LOOPBACK}:${port} ssl; ssl_protocols TLSv1.3;
        ssl_certificate ${folder}/tls.pem; ssl_certificate_key ${folder}/tls.pem;
        location / {
          proxy_pass https://engine; proxy_http_version 1.1; proxy_set_header Connection "";
          proxy_buffer_size 32k; proxy_buffers 64 32k; proxy_max_temp_file_size 0;
          proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on; proxy_ssl_name localhost;
          proxy_ssl_trusted_certificate ${folder}/ca.crt;
        }
      }
    }`;
}

function haproxy({ folder }: Rig, port: number, engine: string): string {
  return `
    global
      nbthread 1
      maxconn 512
    listen proxy
      mode http
      timeout connect 10s
      timeout client 120s
      timeout server 120s
      http-reuse always
      bind ${LOOPBACK}:${port} ssl crt ${folder}/tls.pem
      server engine ${engine} ssl verify required verifyhost localhost ca-file ${folder}/ca.crt\n`;
}

export const BARE_STACK = 'Bare Node proxy';

const PACKAGED = {
  nginx: { program: 'nginx', config: nginx, flags: ['-e', 'stderr', '-c'] },
  HAProxy: { program: 'haproxy', config: haproxy, flags: ['-db', '-f'] },
};
const IN_NODE = { 'Node TLS pipe': 'tls-pipe', [BARE_STACK]: 'bare-proxy' };
export type Rival = keyof typeof PACKAGED | keyof typeof IN_NODE;

const inNode = (rival: Rival): rival is keyof typeof IN_NODE => rival in IN_NODE;

function locate(program: string): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, program)).find(existsSync);
}

/** Those that this machine has, and a note on any others. */
export function installed(wanted: Rival[]): { rivals: Rival[]; notes: string[] } {
  const absent = wanted.filter((rival) => !inNode(rival) && !locate(PACKAGED[rival].program));
  return {
    rivals: wanted.filter((rival) => !absent.includes(rival)),
    notes: absent.length > 0 ? [`Not installed, so left out: ${absent.join(', ')}.`] : [],
  };
}

function commandOf(rig: Rig, rival: Rival, port: number, engine: Server): [string, string[]] {
  if (inNode(rival)) {
    const files = ['tls.pem', 'ca.crt'].map((name) => join(rig.folder, name));
    return [process.execPath, [buildRival(rig, IN_NODE[rival]), `${port}`, engine.base, ...files]];
  }
  const { program, config, flags } = PACKAGED[rival];
  const file = rig.write(`${program}.conf`, config(rig, port, new URL(engine.base).host));
  return [locate(program) ?? program, [...flags, file]];
}

/** Resolves when it accepts connections. */
export async function startRival(rig: Rig, rival: Rival, engine: Server): Promise<Server> {
  const port = await freePort();
  const child = rig.spawn(...commandOf(rig, rival, port, engine));
  await waitFor(`${rival} to listen`, () => {
    const socket = connect(port, LOOPBACK);
    return once(socket, 'connect').then(() => socket.end());
  });
  return { child, port, base: `https://${LOOPBACK}:${port}` };
}
