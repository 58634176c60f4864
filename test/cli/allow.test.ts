import { expect, test } from 'vitest';
import { runHere } from '../support/in-process.ts';

const wish = ['--for=15m', '--reason=hotfix'];

test.concurrent.each([
  [wish, 'say where, how long and why'],
  [['shop', '--for=15m'], 'say where, how long and why'],
  [['shop', '--for=15', '--reason=r'], '--for must be a duration with a unit'],
  [['shop', '--for=0s', '--reason=r'], '--for must be at least 1s'],
  [['shop', '--for=1m', '--reason= '], '--reason must not be empty'],
  [['shop', '--for=1m', `--reason=${'r'.repeat(301)}`], 'at most 300 characters'],
  [['team-*', ...wish], '"team-*" is no namespace\'s name'],
  [['shop,bank', ...wish], 'with spaces between them'],
  [[...Array.from({ length: 21 }, (_, index) => `n${index}`), ...wish], 'at most 20 namespaces'],
  [['shop', '--revoke=abcde'], '--revoke takes no namespaces'],
  [['--list', '--revoke=abcde'], 'cannot be used with'],
])('allow %j is refused before any cluster is asked', async (args, message) => {
  const { code, stdout, stderr } = await runHere(['allow', ...args, '--kubeconfig=none']);
  expect({ code, stdout, lines: stderr.trimEnd().split('\n') }).toEqual({
    code: 1,
    stdout: '',
    lines: [expect.stringContaining(message)],
  });
});
