// The least that a proxy in Node can do: it ends TLS and copies bytes to a TLS connection, reading no HTTP.
import { readFileSync } from 'node:fs';
import { pipeline } from 'node:stream';
import { connect, createSecureContext, createServer } from 'node:tls';

const [port, engine, pemFile, caFile] = process.argv.slice(2) as [string, string, string, string];
const pem = readFileSync(pemFile);
const secureContext = createSecureContext({ ca: readFileSync(caFile) });
const target = new URL(engine);

createServer({ cert: pem, key: pem, noDelay: true }, (client) => {
  const upstream = connect({ host: target.hostname, port: Number(target.port), secureContext }).setNoDelay();
  pipeline(client, upstream, client, () => {});
}).listen(Number(port), '127.0.0.1');
