import { certificatesIn, expiryOf } from '../../certificates/read.ts';
import { groupBy } from '../../collections.ts';
import { fromBase64 } from '../../kube/objects.ts';
import { callersOf, consequenceOf } from '../callers.ts';
import { type Finding, listOf } from '../finding.ts';
import type { Hook } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';

/** Kyverno renews 15 days early and cert-manager with a third of the life left, so by now a renewal has been missed. */
const SOON_MS = 14 * 86_400_000;
const SOON_SHARE = 0.2;

/** A webhook with no caBundle trusts the system's roots, or still awaits its CA injector. */
export function webhookCa(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  const { now, places } = snapshot;
  return [...groupBy(callersOf(snapshot, hooks), ({ clientConfig }) => clientConfig.caBundle)].flatMap(
    ([bundle, group]) => {
      const [last] = certificatesIn(fromBase64(bundle)).sort((a, b) => expiryOf(b) - expiryOf(a));
      if (!last) return [];
      const expiry = expiryOf(last);
      if (expiry - now > Math.min(SOON_MS, SOON_SHARE * (expiry - Date.parse(last.validFrom)))) return [];
      const { severity, effect } = consequenceOf(group);
      const expired = expiry <= now;
      const owners = listOf(group.map(({ title }) => title));
      return {
        check: 'webhook-ca',
        severity: expired ? severity : 'warning',
        summary: `The CA of ${owners} ${expired ? `has expired, so ${effect}` : 'expires soon'}`,
        evidence: [`${last.subject} is valid until ${new Date(expiry).toISOString()}, and no later CA is trusted`],
        location: places.get(group[0].title),
        fix:
          group[0].mirror?.reaches === 'proxy'
            ? "Blackstart's controller renews it. See `blackstart status`, or renew the Secret if you supply it."
            : "Renew the server's certificate and the caBundle. Where a controller should do that, find out why it has not.",
      };
    },
  );
}
