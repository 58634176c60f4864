import { UserError } from '../errors.ts';
import type { Finding } from './findings.ts';
import { mutationsBetween, type Pod } from './replay.ts';

/** What submitting a pod again showed. */
export interface Result extends Pick<Finding, 'verdict' | 'detail'> {
  /** The engine gave no answer, which may be this pod's doing or an outage. */
  unanswered?: boolean;
}

/** Submits a pod, and creates nothing. Undefined if admission would leave it as it is. */
export type Trial = (pod: Pod) => Promise<Result | undefined>;

export function cannotCheck(cause: string): UserError {
  return new UserError(`pods cannot be checked now, because ${cause}`);
}

export function resultOfAdmission(submitted: Pod, admitted: Pod): Result | undefined {
  const mutations = mutationsBetween(submitted, admitted);
  return mutations.length > 0 ? { verdict: 'unmutated', detail: `admission would ${mutations.join(', ')}` } : undefined;
}
