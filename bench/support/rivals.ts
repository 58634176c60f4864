import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { waitFor } from '../../test/cluster/support/processes.ts';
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

const RIVALS = {
  nginx: { program: 'nginx', config: nginx, flags: ['-e', 'stderr', '-c'] },
  HAProxy: { program: 'haproxy', config: haproxy, flags: ['-db', '-f'] },
};
export type Rival = keyof typeof RIVALS;

function locate(rival: Rival): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, RIVALS[rival].program)).find(existsSync);
}

/** Undefined if it is not installed. */
export async function startRival(rig: Rig, rival: Rival, engine: Server): Promise<Server | undefined> {
  const path = locate(rival);
  if (!path) return undefined;
  const { program, config, flags } = RIVALS[rival];
  const port = await freePort();
  const child = rig.spawn(path, [...flags, rig.write(`${program}.conf`, config(rig, port, new URL(engine.base).host))]);
  await waitFor(`${rival} to listen`, () => {
    const socket = connect(port, LOOPBACK);
    return once(socket, 'connect').then(() => socket.end());
  });
  return { child, port, base: `https://${LOOPBACK}:${port}` };
}
