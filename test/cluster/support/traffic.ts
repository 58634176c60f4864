import { setTimeout as sleep } from 'node:timers/promises';
import type { Reply } from './api.ts';
import type { Cluster } from './cluster.ts';
import { FORBIDDEN } from './driver.ts';
import { pod } from './objects.ts';

export interface Traffic {
  /** `at` is when each came, by `Date.now()`. */
  replies: (Reply & { at: number })[];
  /** Resolves with every reply. A call that got none has the status 0. */
  stop(): Promise<Reply[]>;
}

/** Repeats a write, one at a time, until it is stopped or the cluster is. */
export function keepWriting(cluster: Cluster, write: (index: number) => Promise<Reply>, pauseMs = 50): Traffic {
  const replies: Traffic['replies'] = [];
  let running = true;
  const done = (async () => {
    while (running) {
      const reply = await write(replies.length).catch(({ message }) => ({
        status: 0,
        body: { message },
        warnings: [],
      }));
      replies.push({ ...reply, at: Date.now() });
      await sleep(pauseMs);
    }
    return replies;
  })();
  const stop = () => {
    running = false;
    return done;
  };
  cluster.onStop(() => void stop());
  return { replies, stop };
}

/** Real creates of a pod that the engine denies. */
export function keepSubmittingForbiddenPods(
  cluster: Cluster,
  namespace: string,
  labels: Record<string, string> = FORBIDDEN,
): Traffic {
  const name = Object.keys(labels).join('-');
  return keepWriting(cluster, (index) => cluster.api.create(pod(namespace, `${name}-${index}`, { labels })), 100);
}

export function admitted(replies: Reply[]): Reply[] {
  return replies.filter(({ status }) => status > 0 && status < 300);
}
