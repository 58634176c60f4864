import { type Attempt, type Ending, next, type Times } from '../verdict/next.ts';
import type { Answer, Outbound, Result } from './call.ts';
import type { Alarm } from './clock.ts';
import type { Delivery, Endpoint } from './endpoint.ts';
import type { Engine } from './engine.ts';

/** Whoever waits for the verdict. */
export interface Asker {
  readonly alarm: Alarm;
  readonly gone: boolean;
}

export interface Errand extends Times {
  outbound: Outbound;
  /** The shortest `orSlowerThan` that may apply. It need be exact only once that much time has passed. */
  patienceAfter(waitedMs: number): number;
}

export type Delivered = { do: 'pass'; answer: Answer; engineMs: number } | Ending | { do: 'nothing' };

/** Takes the steps that `next` names, until there is an answer, an ending, or nobody left to tell. */
export async function deliver(errand: Errand, engine: Engine, asker: Asker): Promise<Delivered> {
  const { alarm } = asker;
  const { outbound, startedAt, receivedAt, deadline } = errand;
  const attempt: Attempt<Endpoint> = { startedAt, receivedAt, deadline, calling: false, setbacks: [] };
  let delivery: Delivery | undefined;
  let passed: Delivered | undefined;
  let ending: Ending | undefined;

  const send = (endpoint: Endpoint, sentAt: number): Delivery =>
    endpoint.send(outbound, (result: Result) => {
      const at = engine.clock.now();
      delivery = undefined;
      if (result.ok) passed = { do: 'pass', answer: result, engineMs: at - sentAt };
      else attempt.setbacks = [...attempt.setbacks, { endpoint, fault: result, at }];
      alarm.wake();
    });

  try {
    while (!(asker.gone || passed)) {
      const now = engine.clock.now();
      attempt.calling = delivery !== undefined;
      const step = next(attempt, engine, errand.patienceAfter(now - receivedAt), now);
      if (step.do === 'send') {
        delivery = send(step.to, now);
        continue;
      }
      if (step.do === 'end') {
        ending = step;
        return step;
      }
      if (!delivery) engine.waiting.add(alarm.wake);
      await alarm.until(step.until);
    }
    return passed ?? { do: 'nothing' };
  } finally {
    engine.waiting.delete(alarm.wake);
    if (ending?.situation.kind === 'slow') delivery?.leave();
    else delivery?.cancel();
  }
}
