import type { Finding } from '../finding.ts';
import { conditionOf, type Snapshot } from '../snapshot.ts';

const EFFECT =
  'Clients that list every API, such as kubectl, Helm and Flux, warn or fail, and namespaces cannot finish deleting.';

export function discovery({ apiservices, discovery: failures }: Snapshot): Finding[] {
  const unexplained = new Map(failures);
  const unavailable = apiservices.flatMap((apiService): Finding[] => {
    const available = conditionOf(apiService, 'Available');
    if (available?.status !== 'False') return [];
    const { name } = apiService.metadata;
    const [version, ...group] = name.split('.');
    unexplained.delete(`/apis/${group.join('.')}/${version}`);
    const { service } = apiService.spec;
    return [
      {
        check: 'discovery',
        severity: 'error',
        summary: `APIService ${name} is unavailable, so discovery fails`,
        evidence: [`${available.reason}: ${available.message}`, EFFECT],
        fix: `Bring ${service ? `Service ${service.namespace}/${service.name}` : 'its server'} back or, if it was removed on purpose, run \`kubectl delete apiservice ${name}\`.`,
      },
    ];
  });
  const failing = [...unexplained].map(([path, failure]): Finding => {
    const empty = failure === 'empty';
    return {
      check: 'discovery',
      severity: empty ? 'warning' : 'error',
      summary: `Discovery of ${path} ${empty ? 'returns no resources' : 'fails'}`,
      evidence: [empty ? 'Some clients report this as an error with an empty response.' : failure.message, EFFECT],
      fix: empty
        ? 'Give the server behind it something to serve, such as a first external metric, or upgrade the client.'
        : 'Check the server behind its APIService, and any proxy between here and the API server.',
    };
  });
  return [...unavailable, ...failing];
}
