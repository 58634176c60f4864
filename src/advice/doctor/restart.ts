import type { Doubt } from '../../admission/conditions.ts';
import { groupBy, unique } from '../../collections.ts';
import type { Analysis } from '../../model/analysis.ts';
import { occasionalWrites } from '../../model/chain.ts';
import { type Component, waitsOf } from '../../model/components.ts';
import { type Cycle, closingOf, doubtsOf, type Gate, isCertain, isGuess } from '../../model/graph.ts';
import type { Snapshot } from '../../model/snapshot.ts';
import { type BootWrite, describeWrite } from '../../model/writes.ts';
import type { Slim } from '../../objects/schema.ts';
import { type Configuration, titleOf } from '../../objects/webhooks.ts';
import { firstFew, listOf, type Problem, unknowns } from '../finding.ts';
import { remedy } from '../remedy.ts';
import { conversionsOf } from './servers.ts';

function describeGate({ hook, writes }: Gate): string {
  const [first, ...more] = unique(writes.map(describeWrite));
  const isCreate = first?.startsWith('CREATE pods ');
  const what = isCreate ? 'pods' : `writes (${first}${more.length > 0 ? ', and others' : ''})`;
  return `whose ${what} webhook "${hook.webhook.name}" must admit`;
}

function describeCycle(cycle: Cycle): string {
  const steps = cycle.map(({ on, gate }, index) => {
    if (!gate) return `${index > 0 ? ', which' : ''} needs ${on.title}`;
    const clause = index === 0 ? `, ${describeGate(gate)},` : `, ${describeGate(gate)}`;
    if (cycle.length === 1) return `${clause} needs itself`;
    return index === cycle.length - 1 ? clause : `${clause}${index > 0 ? ', and so' : ''} needs ${on.title}`;
  });
  return `${cycle[0]?.from.title}${steps.join('')}`;
}

/** Whether the cycle exists only if something of the system has asked for the webhook. */
export function needsOptIn(cycle: Cycle): boolean {
  return doubtsOf(cycle).some(({ optIn }) => optIn);
}

function safeUnless(doubts: readonly Doubt[]): string {
  const optIns = doubts.flatMap(({ optIn }) => optIn ?? []);
  const ways = [...groupBy(optIns, ({ carrier }) => carrier)].map(
    ([carrier, group]) =>
      `a system ${carrier} carries the label ${unique(group.map(({ label }) => label)).join(' or ')}`,
  );
  return `It is safe unless ${ways.join(', or ')}. Its own server counts as part of the system.`;
}

function howToSettle(doubts: readonly Doubt[], { server }: Snapshot): string {
  const resources = unique(doubts.flatMap(({ settledBy = [] }) => settledBy));
  if (resources.length === 0) return 'Check that by hand.';
  return server
    ? `To settle it, run doctor with the right to list ${resources.join(', ')}, and with the server installed.`
    : `To settle it, add the output of \`kubectl get ${resources.join()} --all-namespaces -o yaml\` with -f.`;
}

interface Case extends Pick<Problem, 'severity' | 'evidence' | 'fix'> {
  cycles: readonly Cycle[];
}

/** The strongest case against one configuration: what is certain, or else what needs no guess and no opt-in. */
export function caseOf(found: readonly Cycle[], snapshot: Snapshot): Case {
  const unasked = found.filter((cycle) => !needsOptIn(cycle));
  const [cycles] = [found.filter(isCertain), unasked.filter((cycle) => !isGuess(cycle)), unasked].filter(
    ({ length }) => length > 0,
  );
  const doubts = (cycles ?? found).flatMap(doubtsOf);
  if (!cycles) {
    const asked = doubts.filter(({ optIn }) => optIn);
    return {
      severity: 'undetermined',
      cycles: found,
      evidence: [safeUnless(doubts)],
      fix: howToSettle(asked, snapshot),
    };
  }
  const perVictim = [...groupBy(cycles, (cycle) => closingOf(cycle).from).values()].map(([first]) => first);
  const evidence = [...unknowns(doubts, 4), ...firstFew(perVictim.map(describeCycle), doubts.length > 0 ? 3 : 8)];
  const gatesOf = (some: readonly Cycle[]): Gate[] => some.map((cycle) => closingOf(cycle).gate);
  const cure = remedy(gatesOf(cycles.filter((cycle) => !isGuess(cycle))), snapshot, {
    guesses: gatesOf(unasked.filter(isGuess)),
  });
  if (doubts.length === 0) return { severity: 'error', cycles, evidence, fix: cure };
  const fix = `${howToSettle(doubts, snapshot)} If the cycle is real: ${cure}`;
  return { severity: 'undetermined', cycles, evidence, fix };
}

function cycleFinding(configuration: Configuration, found: Cycle[], snapshot: Snapshot): Problem {
  const { severity, cycles, evidence, fix } = caseOf(found, snapshot);
  const gates = cycles.flat().flatMap(({ gate }) => gate ?? []);
  const partners = gates.map(({ hook }) => hook.configuration).filter((each) => each !== configuration);
  const together = listOf(partners.map(titleOf));
  const claim = `${titleOf(configuration)}${together && `, together with ${together},`} can deadlock a restart`;
  const lacksConfig = !snapshot.config && !snapshot.server && closingOf(cycles[0] as Cycle).gate.hook.engine;
  const note = "Blackstart's config was not seen, so only its lifeline rules were counted. Pass --config.";
  return {
    severity,
    summary: severity === 'error' ? claim : `Cannot tell whether ${claim}`,
    evidence: [...evidence, ...(lacksConfig ? [note] : [])],
    fix,
    object: titleOf(configuration),
  };
}

export function deadlock({ cycles, snapshot }: Analysis): Problem[] {
  return [...cycles].map(([configuration, found]) => cycleFinding(configuration, found, snapshot));
}

type ServedDefinition = Slim<'customresourcedefinitions'>;

/** Undefined if it is sure to be converted. Only some of a component's own kinds are modelled. */
function doubtAbout({ spec, status }: ServedDefinition, write: BootWrite): Doubt | false | undefined {
  const storage = spec.versions.find((each) => each.storage)?.name;
  const isModelled = write.resource === spec.names.plural && spec.versions.some(({ name }) => name === write.version);
  if (!isModelled) return { unknown: `which version of ${spec.names.plural} it uses` };
  if (write.version !== storage) return undefined;
  const older = status.storedVersions.filter((each) => each !== storage);
  return older.length > 0 && { unknown: `whether any object is still stored as ${older.join(', ')}` };
}

function holdsOf(definition: ServedDefinition, server: Component) {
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
export function conversion({ graph: { components }, snapshot }: Analysis): Problem[] {
  return conversionsOf(snapshot).flatMap(({ title, definition, clientConfig }): Problem | [] => {
    const server = components.behind(clientConfig);
    const holds = server ? holdsOf(definition, server) : [];
    if (holds.length === 0) return [];
    const certain = holds.some(({ doubt }) => !doubt);
    const claim = `conversion webhook of ${title} can deadlock a restart`;
    const evidence = holds.flatMap(({ victim, write, doubt }) => [
      ...(doubt && !certain ? [`Unknown: ${doubt.unknown}`] : []),
      `${server?.title} needs ${victim.title}, which uses that API group (${describeWrite(write)})`,
    ]);
    return {
      severity: certain ? 'error' : 'undetermined',
      summary: certain ? `The ${claim}` : `Cannot tell whether the ${claim}`,
      evidence: firstFew(evidence),
      fix: 'Blackstart cannot stand in front of a conversion webhook. Store every object in the version that the component uses, and drop the others from status.storedVersions. If the component is the CNI, the server can instead run with `hostNetwork: true` and the toleration `{operator: Exists}`.',
      object: title,
    };
  });
}

/** An ordinary start needs none of these writes, but one that does waits for the webhook, which may wait for it. */
export function systemWrites({ hooks, graph, cycles, snapshot }: Analysis): Problem[] {
  const unblamed = hooks.filter(({ configuration }) => cycles.get(configuration)?.every(needsOptIn) ?? true);
  const anywhere = occasionalWrites(snapshot).map((write) => ({ write, whose: '' }));
  const refusals = unblamed.flatMap((hook) => {
    const own = graph
      .awaitedBy(hook)
      .flatMap(({ title, occasional = [] }) => occasional.map((write) => ({ write, whose: `, for ${title}` })));
    return [...own, ...anywhere].filter(({ write }) => graph.refuses(hook, write)).map((each) => ({ hook, ...each }));
  });
  type Refused = (typeof refusals)[number];
  const describe = ({ hook, write, whose }: Refused): string =>
    `"${hook.webhook.name}" must admit ${describeWrite(write)}${whose}`;
  const gateOf = ({ hook, write }: Refused): Gate => ({ hook, writes: [write] });
  return [...groupBy(refusals, ({ hook }) => hook.configuration)].map(([configuration, group]) => ({
    severity: 'warning',
    summary: `${titleOf(configuration)} refuses system writes until its own pods run, and some starts need them`,
    evidence: firstFew(group.map(describe), 4),
    fix: remedy(group.map(gateOf), snapshot, { byInit: false }),
    object: titleOf(configuration),
  }));
}
