import { spawn } from 'node:child_process';
import { expect } from 'vitest';
import { calico } from './add-ons.ts';
import type { Json } from './api.ts';
import { program } from './blackstart.ts';
import type { Cluster } from './cluster.ts';
import { readConfigurations } from './handover.ts';
import { bootNode, isReady, type Node } from './nodes.ts';
import { waitFor } from './processes.ts';

/** By the name of each configuration: its webhooks, and who manages its fields. */
export async function webhooksNow(cluster: Cluster): Promise<Record<string, Json>> {
  const { mirrors, others } = await readConfigurations(cluster);
  return Object.fromEntries(
    [...mirrors, ...others]
      .filter(({ metadata }) => metadata.name !== '0-reach-blackstart')
      .map(({ kind, metadata: { name, labels, annotations, managedFields = [] }, webhooks }) => {
        const isManaged = managedFields.some(({ manager }: Json) => manager === 'blackstart-rescue');
        return [`${kind.split('/').at(-1)}/${name}`, { labels, annotations, webhooks, isManaged }];
      }),
  );
}

export interface RunningRescue {
  output(): string;
  /** Resolves with the exit code, or the signal that ended it. */
  ended: Promise<number | string>;
  send(signal: NodeJS.Signals): void;
  /** Resolves once it has printed this. */
  says(text: string | RegExp): Promise<void>;
}

export function startRescue(cluster: Cluster, flags: string[] = [], kubeconfig = cluster.kubeconfig): RunningRescue {
  const child = spawn('node', [program, 'rescue', '--yes', `--kubeconfig=${kubeconfig}`, ...flags]);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      output += text;
    });
  }
  cluster.onStop(() => child.kill('SIGKILL'));
  return {
    output: () => output,
    ended: new Promise((resolve) => child.on('close', (code, signal) => resolve(code ?? (signal as string)))),
    send: (signal) => void child.kill(signal),
    says: (text) => expect.poll(() => output).toMatch(text),
  };
}

/** Boots a node, and waits until it has been refused its CNI. */
export async function bootIntoDeadlock(cluster: Cluster): Promise<Node> {
  const node = await bootNode(cluster);
  await waitFor("the CNI's pod to be refused", async () => {
    await cluster.api.read(`/api/v1/nodes/${node.name}`);
    const events = await cluster.api.list(
      `/api/v1/namespaces/${calico.namespace}/events?fieldSelector=reason=FailedCreate`,
    );
    return events.some(({ lastTimestamp }) => Date.parse(lastTimestamp) > node.startedAt);
  });
  return node;
}

/** From the creation of a node's CNI pod until the pods of these namespaces were Ready, in milliseconds and to the second. */
export async function timeToStart({ api }: Cluster, { name }: Node, namespaces: string[]): Promise<number> {
  const pods = await api.list(`/api/v1/pods?fieldSelector=spec.nodeName=${name}`);
  const inside = (some: string[]) => pods.filter(({ metadata }) => some.includes(metadata.namespace));
  const readyAt = inside(namespaces)
    .filter(isReady)
    .map(({ status }) => Date.parse(status.conditions.find(({ type }: Json) => type === 'Ready').lastTransitionTime));
  return Math.max(...readyAt) - Date.parse(inside([calico.namespace])[0].metadata.creationTimestamp);
}
