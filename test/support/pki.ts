import { DAY_MS, issueCa, issueLeaf } from '../../src/certificates/issue.ts';

export const ca = issueCa();
export const leaf = issueLeaf(ca, ['127.0.0.1', 'localhost']);

export const expiredLeaf = () => issueLeaf(ca, ['127.0.0.1'], { now: Date.now() - 2 * DAY_MS, lifetimeMs: DAY_MS });
export const untrustedLeaf = () => issueLeaf(issueCa(), ['127.0.0.1']);
