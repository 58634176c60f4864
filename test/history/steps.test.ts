import { expect, test } from 'vitest';
import { firstBack, firstNodeBack, readySince } from '../../src/history/store/steps.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { msAt, timeAt } from '../support/history.ts';

const condition = (type, status, second) => ({ type, status, lastTransitionTime: timeAt(second) });

test.each([
  [[condition('PodScheduled', 'True', 1), condition('Ready', 'True', 2)], msAt(2)],
  [[{ type: 'Ready', status: 'True' }], 0],
  [[condition('Ready', 'Unknown', 2)], undefined],
  [undefined, undefined],
])('with the conditions %j it is Ready since %s', (conditions, since) => {
  expect(readySince({ status: { conditions } })).toBe(since);
});

test.each([
  [[130, 120], timeAt(120)],
  [[130, 90], undefined],
  [[], undefined],
])('of those up since %j, the first to be back after 100 is %s', (seconds, time) => {
  expect(firstBack(seconds.map(msAt), msAt(100))).toBe(time);
});

const node = (created, ready, labels = {}) => ({
  metadata: { creationTimestamp: timeAt(created), labels },
  status: { conditions: [condition('Ready', ready ? 'True' : 'False', ready ?? created)] },
});
const controlPlane = (ready) => node(0, ready, { 'node-role.kubernetes.io/control-plane': '' });

test.each([
  ['a new worker, from its registration', [controlPlane(1), node(120, 150), node(130)], 120],
  ['an old worker, from when it turned Ready', [node(0, 140), node(0)], 140],
  ['none, if a worker stayed up', [node(120, 150), node(0, 1)], undefined],
  ['the control plane, if it has no workers', [controlPlane(110)], 110],
  ['none, if there are no nodes', [], undefined],
])('the first node back is %s', async (_name, nodes, second) => {
  const server = await startApiServer();
  for (const [index, each] of nodes.entries())
    server.store.put('nodes', { ...each, metadata: { ...each.metadata, name: `${index}` } });
  expect(await firstNodeBack(await server.connect(), msAt(100))).toBe(second && timeAt(second));
});

test('a failure to read the nodes is thrown, so that the step is tried again', async () => {
  const server = await startApiServer();
  const api = await server.connect();
  server.intercept = () => refusal(400, 'broken');
  await expect(firstNodeBack(api, 0)).rejects.toThrow('broken');
});
