// The stand-in engine, a process of its own. It reads nothing but the uid, so that it costs as little as a webhook can.
import { openSync, writeSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { replyAsGo } from './go-framing.ts';
import { replyTo, uidOf } from './reviews.ts';
import type { EngineOptions } from './rig.ts';

const options: Required<EngineOptions> & { cert: string; key: string } = JSON.parse(process.argv[2] as string);
const journal = options.journal ? openSync(options.journal, 'a') : undefined;
let calls = 0;
let delayed = 0;
let busy = 0;

/** Its multiples fill an interval evenly, in the same order on every run. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** A uid that starts with one of these words gets that treatment. */
const VERDICTS: Record<string, object> = {
  deny: { allowed: false, status: { message: 'policy says no' } },
  garble: { allowed: false, warnings: 'not a list' },
};
const FAULTS: Record<string, (response: ServerResponse) => void> = {
  reset: (response) => response.destroy(),
  rubbish: (response) => response.end('<html>'),
  hang: () => {},
};

function answer(chunks: Buffer[], echo: boolean, response: ServerResponse): void {
  const word = uidOf(chunks[0] as Buffer).split('-')[0] as string;
  const fault = FAULTS[word];
  if (fault) {
    fault(response);
    return;
  }
  replyAsGo(response, Buffer.concat(replyTo(chunks, echo, VERDICTS[word])));
}

function answerLater(chunks: Buffer[], echo: boolean, response: ServerResponse): void {
  const { delayMs, spreadMs = 0, workers } = options;
  if (workers && busy >= workers) {
    response.writeHead(429).end();
    return;
  }
  busy++;
  setTimeout(
    () => {
      busy--;
      answer(chunks, echo, response);
    },
    delayMs + spreadMs * ((delayed++ * GOLDEN_RATIO) % 1),
  );
}

const server = createServer(
  { cert: options.cert, key: options.key, keepAliveTimeout: 300_000 },
  (request, response) => {
    const chunks: Buffer[] = [];
    request.on('data', (chunk: Buffer) => chunks.push(chunk));
    request.on('end', () => {
      if (request.headers['user-agent'] !== 'blackstart-probe') calls++;
      // Written before the answer, so that it survives a kill.
      if (journal) writeSync(journal, `${uidOf(chunks[0] as Buffer)}\n`);
      const echo = request.url?.startsWith('/echo') === true;
      if (options.delayMs > 0) answerLater(chunks, echo, response);
      else answer(chunks, echo, response);
    });
  },
);

server.listen({ port: options.port, host: options.host, backlog: 4096 }, () =>
  process.send?.((server.address() as AddressInfo).port),
);
process.on('message', (change: EngineOptions) => {
  Object.assign(options, change);
  process.send?.(calls);
});
process.on('disconnect', () => process.exit());
