import type { ServerResponse } from 'node:http';

/** net/http's `bufferBeforeChunkingSize`: a reply that fits gets a Content-Length. */
const LONGEST_UNCHUNKED = 2048;
/** The size of net/http's buffer in front of the connection. */
const BUFFER = 4096;
const CONTENT_TYPE = 'application/json; charset=utf-8';
const HEAD_LENGTH = [
  'HTTP/1.1 200 OK',
  `Content-Type: ${CONTENT_TYPE}`,
  `Date: ${new Date().toUTCString()}`,
  'Transfer-Encoding: chunked',
  '\r\n',
].join('\r\n').length;
const LAST_CHUNK = Buffer.from('\r\n0\r\n\r\n');

/**
 * Sends what Go's net/http sends for a handler that writes its reply in one call, as Kyverno's does. A long reply is one
 * chunk, but not one write: the buffer goes out when it is full, and what is too long for it goes ahead of the last chunk.
 */
export function replyAsGo(response: ServerResponse, reply: Buffer): void {
  response.removeHeader('connection');
  if (reply.length <= LONGEST_UNCHUNKED) {
    response.writeHead(200, { 'Content-Type': CONTENT_TYPE, 'Content-Length': reply.length }).end(reply);
    return;
  }
  response.writeHead(200, { 'Content-Type': CONTENT_TYPE, 'Transfer-Encoding': 'chunked' });
  // Node would make a chunk of each write.
  response.chunkedEncoding = false;
  const size = Buffer.from(`${reply.length.toString(16)}\r\n`);
  const room = BUFFER - HEAD_LENGTH - size.length;
  const [first, rest] = [Buffer.concat([size, reply.subarray(0, room)]), reply.subarray(room)];
  if (rest.length === 0) response.end(Buffer.concat([first, LAST_CHUNK]));
  else if (rest.length <= BUFFER) response.write(first, () => response.end(Buffer.concat([rest, LAST_CHUNK])));
  else response.write(first, () => response.write(rest, () => response.end(LAST_CHUNK)));
}
