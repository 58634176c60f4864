import { groupBy, unique } from '../../collections.ts';
import type { Configuration } from '../../kube/configurations.ts';
import { type Cycle, closingOf, doubtsOf, isCertain, isGuess } from '../boot/cycles.ts';
import type { Gate } from '../boot/graph.ts';
import { remedy } from '../boot/remedy.ts';
import { describeWrite } from '../boot/write.ts';
import { type Finding, firstFew, listOf } from '../finding.ts';
import { titleOf } from '../hooks.ts';
import type { Doubt } from '../matcher.ts';
import type { Snapshot } from '../snapshot.ts';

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
  const labels = groupBy(
    doubts.flatMap(({ optIn }) => optIn ?? []),
    ({ carrier }) => carrier,
  );
  const ways = [...labels].map(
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

interface Case extends Pick<Finding, 'severity' | 'evidence' | 'fix'> {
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
    const fix = howToSettle(
      doubts.filter(({ optIn }) => optIn),
      snapshot,
    );
    return { severity: 'undetermined', cycles: found, evidence: [safeUnless(doubts)], fix };
  }
  const perVictim = [...groupBy(cycles, (cycle) => closingOf(cycle).from).values()].map(([first]) => first);
  const evidence = [
    ...firstFew(
      doubts.map(({ unknown }) => `Unknown: ${unknown}`),
      4,
    ),
    ...firstFew(perVictim.map(describeCycle), doubts.length > 0 ? 3 : 8),
  ];
  const gatesOf = (some: readonly Cycle[]): Gate[] => some.map((cycle) => closingOf(cycle).gate);
  const cure = remedy(gatesOf(cycles.filter((cycle) => !isGuess(cycle))), snapshot, {
    guesses: gatesOf(unasked.filter(isGuess)),
  });
  if (doubts.length === 0) return { severity: 'error', cycles, evidence, fix: cure };
  const fix = `${howToSettle(doubts, snapshot)} If the cycle is real: ${cure}`;
  return { severity: 'undetermined', cycles, evidence, fix };
}

function cycleFinding(configuration: Configuration, found: Cycle[], snapshot: Snapshot): Finding {
  const { severity, cycles, evidence, fix } = caseOf(found, snapshot);
  const gates = cycles.flat().flatMap(({ gate }) => gate ?? []);
  const partners = gates.map(({ hook }) => hook.configuration).filter((each) => each !== configuration);
  const together = listOf(partners.map(titleOf));
  const claim = `${titleOf(configuration)}${together && `, together with ${together},`} can deadlock a restart`;
  const lacksConfig = !snapshot.config && !snapshot.server && closingOf(cycles[0] as Cycle).gate.hook.engine;
  const note = "Blackstart's config was not seen, so only its lifeline rules were counted. Pass --config.";
  return {
    check: 'deadlock',
    severity,
    summary: severity === 'error' ? claim : `Cannot tell whether ${claim}`,
    evidence: [...evidence, ...(lacksConfig ? [note] : [])],
    fix,
    location: snapshot.places.get(titleOf(configuration)),
  };
}

export function deadlock(cycles: ReadonlyMap<Configuration, Cycle[]>, snapshot: Snapshot): Finding[] {
  return [...cycles].map(([configuration, found]) => cycleFinding(configuration, found, snapshot));
}
