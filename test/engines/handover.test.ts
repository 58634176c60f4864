import { shareCluster } from '../cluster/support/fixtures.ts';
import { testHandoverAndLeaving } from '../cluster/support/handover-tests.ts';
import { addNodes } from '../cluster/support/nodes.ts';
import { installRealEngine } from './support/real-engine.ts';

let stage;
shareCluster({ audit: false }, async (cluster) => {
  await addNodes(cluster);
  stage = { cluster, engine: await installRealEngine(cluster) };
});
testHandoverAndLeaving(() => stage, process.env.BLACKSTART_IN_PLACE === 'true' ? 25 : 5);
