/** A denial as text, so that it can hold what JSON.stringify never writes. Each part goes before the right members. */
function denial({ review: { apiVersion, request } }, { outer = '', response = '', status = '' } = {}) {
  const inner = `${response}"uid":"${request.uid}","allowed":false,"status":{${status}"message":"policy says no"}`;
  return `{${outer}"kind":"AdmissionReview","apiVersion":"${apiVersion}","response":{${inner}}}`;
}

const JSON_TYPE = { 'content-type': 'application/json' };
const withParts = (parts) => (call) => call.res.writeHead(200, JSON_TYPE).end(denial(call, parts));

/** Engines that say no in an unusual way, which the API server understands. */
export const ODD_DENIALS = {
  'with a repeated kind': withParts({ outer: '"kind":"AdmissionReview",' }),
  'with a repeated verdict': withParts({ response: '"allowed":true,' }),
  'with a verdict in capitals as well': withParts({ response: '"Allowed":"yes",' }),
  'after an HTTP 100': (call) => {
    call.res.writeContinue();
    withParts()(call);
  },
  'after an HTTP 103': (call) => {
    call.res.writeEarlyHints({ link: '</policy>; rel=preload' });
    withParts()(call);
  },
  'with a 20 KB header': (call) =>
    call.res.writeHead(200, { ...JSON_TYPE, 'x-policies': 'p'.repeat(20_000) }).end(denial(call)),
  'with HTTP 201': (call) => call.res.writeHead(201, JSON_TYPE).end(denial(call)),
  'with bare line feeds': (call) =>
    call.req.socket.end(`HTTP/1.1 200 OK\ncontent-type: application/json\nconnection: close\n\n${denial(call)}`),
};

/** Engines that say no in a way that the API server counts as a failed call. */
export const UNDECODABLE_DENIALS = {
  'with "code":403.0': withParts({ status: '"code":403.0,' }),
  'with "code":4e2': withParts({ status: '"code":4e2,' }),
  'with a code beyond 32 bits': withParts({ status: '"code":2147483648,' }),
  'with a repeated verdict of the wrong type': withParts({ response: '"allowed":"no",' }),
  'with a repeated message of the wrong type': withParts({ status: '"message":7,' }),
  'with a repeated kind of the wrong type': withParts({ outer: '"kind":[],' }),
};
