import type { Slim } from '../../kube/schema.ts';
import { type Component, waitsOf } from '../boot/components.ts';
import type { BootGraph } from '../boot/graph.ts';
import { type BootWrite, describeWrite } from '../boot/write.ts';
import { conversionsOf } from '../callers.ts';
import { type Finding, firstFew } from '../finding.ts';
import type { Doubt } from '../matcher.ts';
import type { Snapshot } from '../snapshot.ts';

type Definition = Slim<'customresourcedefinitions'>;

/** Undefined if it is sure to be converted. Only some of a component's own kinds are modelled. */
function doubtAbout({ spec, status }: Definition, write: BootWrite): Doubt | false | undefined {
  const storage = spec.versions.find((each) => each.storage)?.name;
  const isModelled = write.resource === spec.names.plural && spec.versions.some(({ name }) => name === write.version);
  if (!isModelled) return { unknown: `which version of ${spec.names.plural} it uses` };
  if (write.version !== storage) return undefined;
  const older = status.storedVersions.filter((each) => each !== storage);
  return older.length > 0 && { unknown: `whether any object is still stored as ${older.join(', ')}` };
}

function holdsOf(definition: Definition, server: Component) {
  // A server answers conversions before it writes anything itself.
  return [...waitsOf(server)]
    .filter(([victim]) => victim !== server)
    .flatMap(([victim, need]) => {
      const own = victim.writes.filter(({ group }) => group === definition.spec.group);
      const write = own.find(({ resource }) => resource === definition.spec.names.plural) ?? own[0];
      const doubt = write && doubtAbout(definition, write);
      return write && doubt !== false ? { victim, write, doubt: doubt ?? need } : [];
    });
}

/** A conversion webhook has no failurePolicy and no selector, and is called for reads too. */
export function conversion({ components }: BootGraph, snapshot: Snapshot): Finding[] {
  return conversionsOf(snapshot).flatMap(({ title, definition, clientConfig }): Finding[] => {
    const server = components.behind(clientConfig);
    const holds = server ? holdsOf(definition, server) : [];
    if (holds.length === 0) return [];
    const certain = holds.some(({ doubt }) => !doubt);
    const claim = `conversion webhook of ${title} can deadlock a restart`;
    const evidence = holds.flatMap(({ victim, write, doubt }) => [
      ...(doubt && !certain ? [`Unknown: ${doubt.unknown}`] : []),
      `${server?.title} needs ${victim.title}, which uses that API group (${describeWrite(write)})`,
    ]);
    return [
      {
        check: 'conversion',
        severity: certain ? 'error' : 'undetermined',
        summary: certain ? `The ${claim}` : `Cannot tell whether the ${claim}`,
        evidence: firstFew(evidence),
        fix: 'Blackstart cannot stand in front of a conversion webhook. Store every object in the version that the component uses, and drop the others from status.storedVersions. If the component is the CNI, the server can instead run with `hostNetwork: true` and the toleration `{operator: Exists}`.',
        location: snapshot.places.get(title),
      },
    ];
  });
}
