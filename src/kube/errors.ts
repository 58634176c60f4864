import { UserError } from '../errors.ts';

/** The API server's refusal, or with status 0 the failure to reach it, whose `cause` is the socket's error. */
export class ApiError extends UserError {
  readonly status: number;
  /** How long the server asked to be left alone, if it did. */
  retryAfterMs: number | undefined;
  /** What the server's Status says besides its message. */
  details: { kind?: string; causes?: { reason?: string }[] } = {};

  constructor(status: number, message: string, cause?: unknown) {
    super(message);
    this.status = status;
    this.cause = cause;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Undefined if the call fails with one of these statuses. */
export function unlessStatus<Value>(call: Promise<Value>, ...statuses: number[]): Promise<Value | undefined> {
  return call.catch((error: unknown) => (hasStatus(error, ...statuses) ? undefined : Promise.reject(error)));
}

/** Resolves with the API server's refusal, or the failure to reach it, in place of throwing that. */
export function orApiError<Value>(call: Promise<Value>): Promise<Value | ApiError> {
  return call.catch((error: unknown) => (error instanceof ApiError ? error : Promise.reject(error)));
}
