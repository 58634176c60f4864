import { expect, onTestFinished, test, vi } from 'vitest';
import { noteAftermath } from '../../src/controller/aftermath.ts';
import { enter } from '../../src/history/store/ledger.ts';
import { HistoryWriter } from '../../src/history/store/writer.ts';
import { startApiServer } from '../support/api-server.ts';
import { configWith } from '../support/config.ts';
import { admission, allowance, msAt, tally, timeAt } from '../support/history.ts';

const finding = { namespace: 'shop', pod: 'web', verdict: 'denied' };
const swept = { enforcingAt: timeAt(20), findings: [{ ...finding, createdAt: timeAt(5) }], omitted: 0 };

test.each([
  ['once it can no longer go on', swept, 70, { findings: { named: [finding] } }],
  ['without its findings if the sweep does not end', { ...swept, uncheckedSince: timeAt(0) }, 610, {}],
])('an outage is one line of the log, %s, whoever leads by then', async (_name, sweep, second, more) => {
  onTestFinished(() => vi.useRealTimers());
  const api = await (await startApiServer()).connect();
  let history = await HistoryWriter.open(api, 'blackstart');
  enter(Object.assign(history.begin(msAt(0), 'a test'), { endedAt: timeAt(10) }), [admission()], [tally()]);
  const lines = [];
  const log = { info: ({ outage }) => lines.push({ at: Date.now(), ...outage }) };
  for (const now of [20, second - 1, second, second + 1]) {
    vi.setSystemTime(msAt(now));
    noteAftermath(
      { config: configWith(), view: { allowances: [allowance()] }, records: { sweep, woken: [] }, log },
      history,
    );
    await history.write();
    history = await HistoryWriter.open(api, 'blackstart');
  }
  const figures = { cause: 'a test', unenforcedSeconds: 10, writes: 1, byRule: [{ rule: 'shop', count: 1 }] };
  expect(lines).toMatchObject([{ at: msAt(second), ...figures, allowances: [allowance()], ...more }]);
});
