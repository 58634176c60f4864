/**
 * - `absent`: refused, no route, withdrawn, or a certificate that cannot be trusted. Nothing was delivered.
 * - `unopened`: the connection or its handshake failed in some other way. Nothing was delivered.
 * - `reset`: the connection was lost after the review was written, and before any reply.
 * - `reply`: an HTTP error, or a reply that the API server would discard.
 * - `timeout`: a probe was given up.
 * - `local`: a shortage or a limit on the proxy's side, which says nothing about the engine.
 */
export type FaultKind = 'absent' | 'unopened' | 'reset' | 'reply' | 'timeout' | 'local';

/** Why a call to an endpoint brought no answer that can be passed on. */
export interface Fault {
  kind: FaultKind;
  cause: string;
  /** Set if a whole HTTP response came. */
  status?: number;
  /** Set if the response asks for a retry in the way that the API server honours. */
  retryAfterMs?: number;
  /** The engine's words, if the reply is unusable but plainly says no. */
  denial?: string;
}
