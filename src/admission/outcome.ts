import { memoized, remembering } from '../collections.ts';
import type { Webhook } from '../objects/webhooks.ts';
import { decide, isOpen } from '../verdict/decide.ts';
import { patienceOf, RuleSet } from '../verdict/match.ts';
import type { Rule } from '../verdict/rule.ts';
import type { ReviewRoute } from '../wire/route.ts';
import type { Doubt } from './conditions.ts';
import { coverageOf, type RuleConfig } from './coverage.ts';
import type { Matcher } from './match.ts';
import type { AdmissionRequest } from './request.ts';

/** A webhook as the API server has loaded it. */
export interface RegisteredWebhook extends Matcher {
  webhook: Webhook;
  /** Set if it calls the proxy. */
  route?: ProxyRoute;
}
export type ProxyRoute = Pick<ReviewRoute, 'engine' | 'policy' | 'standby'>;

export interface AdmissionState {
  /** Of every engine and other webhook server, at the first moment of that state. A `slow` one outlasts every rule's patience. */
  servers: 'healthy' | 'slow' | 'cold' | 'down';
  proxyDown?: boolean;
  /** Absent if it is not known. */
  config?: RuleConfig;
  /** By the wall clock, for the rules that end. */
  now?: number;
}

type Handling =
  /** Its server decides. */
  | { verdict: 'passed' }
  | { verdict: 'failed_open'; by: 'failure-policy' | 'standby' }
  /** The API server admits alone, or the proxy does by rules that are not known. */
  | { verdict: 'failed_open'; by: 'lifeline'; rule?: string }
  /** `open` holds every rule that would admit it. */
  | { verdict: 'failed_open'; by: 'rule'; rule: Rule; open: Rule[] }
  /** With `rulesUnknown`, a rule that is no lifeline may admit it. */
  | { verdict: 'failed_closed'; needs: 'proxy' | 'engine' | 'server'; rulesUnknown?: boolean };

/** What comes of a request at one webhook. `doubt` is set if that may not be called at all. */
export type WebhookCall<Hook = RegisteredWebhook> = Handling & { hook: Hook; doubt?: Doubt };

export interface Outcome<Hook = RegisteredWebhook> {
  /** `admitted` leaves aside what a working server would say. */
  verdict: 'admitted' | 'refused' | 'undetermined';
  calls: WebhookCall<Hook>[];
}

/** An engine's rules, as the proxy and as the API server apply them. */
export const rulesIn = remembering((config: RuleConfig) =>
  memoized((engine: string) => ({ rules: new RuleSet(config.rules, engine), coverage: coverageOf(config, engine) })),
);

/** The proxy's own `decide` gives the verdict. */
function atProxy(request: AdmissionRequest, route: ProxyRoute, ignores: boolean, state: AdmissionState): Handling {
  const { servers: kind, config, now } = state;
  if (kind === 'healthy') return { verdict: 'passed' };
  const matching = config ? rulesIn(config)(route.engine).rules.matching(request, now) : [];
  const situation = { kind, forMs: kind === 'slow' ? patienceOf(matching) : 0 };
  const verdict = decide(situation, matching, route.policy);
  if (verdict.outcome === 'failed_open') {
    const open = matching.filter((rule) => isOpen(rule, situation));
    const rule = open.find(({ name }) => name === verdict.rule);
    return rule ? { verdict: 'failed_open', by: 'rule', rule, open } : { verdict: 'failed_open', by: 'failure-policy' };
  }
  if (kind === 'slow') return { verdict: 'passed' };
  // A lifeline entry was compiled from the rules that open it.
  if (!config && ignores) return { verdict: 'failed_open', by: 'lifeline' };
  return { verdict: 'failed_closed', needs: 'engine', rulesUnknown: !config };
}

function handlingOf(request: AdmissionRequest, { webhook, route }: RegisteredWebhook, state: AdmissionState): Handling {
  const ignores = webhook.failurePolicy === 'Ignore';
  const isAway = state.proxyDown;
  if (!route && (state.servers === 'healthy' || state.servers === 'slow')) return { verdict: 'passed' };
  if (!ignores && (isAway || !route)) return { verdict: 'failed_closed', needs: route ? 'proxy' : 'server' };
  if (route?.standby) return { verdict: 'failed_open', by: 'standby' };
  if (route && !isAway) return atProxy(request, route, ignores, state);
  if (route?.policy !== 'fail') return { verdict: 'failed_open', by: 'failure-policy' };
  const entry = state.config && rulesIn(state.config)(route.engine).coverage.entryFor(request);
  return { verdict: 'failed_open', by: 'lifeline', rule: entry?.entry === 'lifeline' ? entry.rule : undefined };
}

/** What becomes of a request at these webhooks, in this state of their servers and of the proxy. */
export function outcome<Hook extends RegisteredWebhook>(
  request: AdmissionRequest,
  hooks: readonly Hook[],
  state: AdmissionState,
): Outcome<Hook> {
  const calls = hooks.flatMap((hook): WebhookCall<Hook>[] => {
    const match = hook.matches(request);
    return match ? [{ ...handlingOf(request, hook, state), hook, doubt: match === true ? undefined : match }] : [];
  });
  const refusals = calls.filter((call) => call.verdict === 'failed_closed');
  const isCertain = refusals.some(({ doubt, rulesUnknown }) => !doubt && !rulesUnknown);
  return { verdict: refusals.length === 0 ? 'admitted' : isCertain ? 'refused' : 'undetermined', calls };
}
