// A proxy on Blackstart's own stack that checks nothing: node:https in front, and a TLS socket with a parser library
// toward the engine. It takes one request at a time.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { connect } from 'node:tls';
import { HTTPParser } from 'http-parser-js';

const [port, engine, pemFile, caFile] = process.argv.slice(2) as [string, string, string, string];
const pem = readFileSync(pemFile);
const { host, hostname, port: enginePort } = new URL(engine);
const parser = new HTTPParser(HTTPParser.RESPONSE);
const upstream = connect({ host: hostname, port: Number(enginePort), ca: readFileSync(caFile) }).setNoDelay();
upstream.on('data', (chunk: Buffer) => parser.execute(chunk));

const server = createServer({ cert: pem, key: pem }, (request, response) => {
  const asked: Buffer[] = [];
  const answered: Buffer[] = [];
  parser[HTTPParser.kOnBody] = (chunk) => answered.push(chunk);
  parser[HTTPParser.kOnMessageComplete] = () => {
    const body = Buffer.concat(answered);
    response.writeHead(200, ['content-type', 'application/json', 'content-length', `${body.length}`]).end(body);
  };
  request.on('data', (chunk: Buffer) => asked.push(chunk));
  request.on('end', () => {
    const head = `POST ${request.url} HTTP/1.1\r\nhost: ${host}\r\ncontent-length: ${request.headers['content-length']}\r\n\r\n`;
    upstream.write(Buffer.concat([Buffer.from(head), ...asked]));
  });
});
upstream.once('secureConnect', () => server.listen(Number(port), '127.0.0.1'));
