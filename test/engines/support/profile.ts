import type { Json } from '../../cluster/support/api.ts';
import type { EngineDriver } from '../../cluster/support/driver.ts';

/** The values and policies with which one engine keeps the contract of `EngineDriver`. */
export interface Profile extends Pick<EngineDriver, 'namespace' | 'deployment' | 'denial'> {
  values: Json;
  /** In order, since one may define the kind of the next. */
  policies: Json[];
  /** A policy that makes its webhook match pod deletes, if it does not anyway. */
  onPodDeletes?: Json;
  /** Matches the denial of a `FORBIDDEN_BY_GENERATED_POLICY` pod, if the engine has that policy. */
  generatedDenial?: RegExp;
}
