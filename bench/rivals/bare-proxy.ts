// A proxy on Blackstart's own stack, node:https and undici, that checks nothing.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { Pool } from 'undici';

const [port, engine, pemFile, caFile] = process.argv.slice(2) as [string, string, string, string];
const pem = readFileSync(pemFile);
const pool = new Pool(engine, { connect: { ca: readFileSync(caFile) } });
const headers = { 'content-type': 'application/json' };

createServer({ cert: pem, key: pem }, (request, response) => {
  const chunks: Buffer[] = [];
  request.on('data', (chunk: Buffer) => chunks.push(chunk));
  request.on('end', async () => {
    try {
      const reply = await pool.request({
        path: request.url ?? '/',
        method: 'POST',
        headers,
        body: Buffer.concat(chunks),
      });
      const body = await reply.body.bytes();
      response.writeHead(reply.statusCode, { ...headers, 'content-length': body.length }).end(body);
    } catch {
      response.writeHead(502).end();
    }
  });
}).listen(Number(port), '127.0.0.1');
