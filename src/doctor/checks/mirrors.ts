import { assess } from '../../mirror/assess.ts';
import { allPairs } from '../../mirror/source.ts';
import { commandLine } from '../../text.ts';
import type { Finding } from '../finding.ts';
import { titleOf } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';

/** What `status` holds against a source that has a mirror, in its words. The check `parking` has the graver cases. */
export function mirrors({ config, configurations, places }: Snapshot): Finding[] {
  const pairs = config ? allPairs(config, configurations.find) : [];
  if (!config || !pairs.some(({ mirror }) => mirror)) return [];
  return assess(pairs, config).flatMap(({ engine, kind, name, mirrored, standby, problems }): Finding[] => {
    const object = configurations.find(kind, name);
    const problem = problems.unparked ?? (problems.unmirrored || standby ? undefined : problems.stale);
    if (!object || !mirrored || !problem) return [];
    const title = titleOf({ kind, object });
    return [
      {
        check: 'mirrors',
        severity: 'warning',
        summary: `${title} ${problems.unparked ? 'has a mirror, but is not adopted' : 'has a stale mirror'}`,
        evidence: [problem],
        fix: problems.unparked
          ? `Run \`${commandLine('blackstart', 'adopt', engine)}\`.`
          : 'See `blackstart status` for why the controller has not updated it. If you keep it by hand, write it again with `blackstart mirror`.',
        location: places.get(title),
      },
    ];
  });
}
