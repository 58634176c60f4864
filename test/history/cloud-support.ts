// Writes audit events in the shapes that the providers document for their exports.
import { at, jsonLines, ms } from './report-support.ts';

export const indented = (value, indent = 2) => `${JSON.stringify(value, null, indent)}\n`;

const STREAM = 'kube-apiserver-audit-0123456789abcdef';
const cloudWatchEvent = (message) => ({ logStreamName: STREAM, timestamp: ms(0), message, ingestionTime: ms(1) });
const insightsRow = (message) =>
  Object.entries({ '@timestamp': at(0), '@message': message, '@ptr': 'abc' }).map(([field, value]) => ({
    field,
    value,
  }));
const parsedIfJson = (message) => (message.endsWith('}') ? JSON.parse(message) : message);
const subscriptionBatch = (message) => ({
  messageType: 'DATA_MESSAGE',
  logStream: STREAM,
  subscriptionFilters: ['audit'],
  logEvents: [{ id: '1', timestamp: ms(0), message }],
});
const azureRecord = (log) => ({ category: 'kube-audit', time: at(0), properties: { log, stream: 'stdout' } });
const prefixed = (prefix) => (messages) => messages.map((message) => `${prefix} ${message}\n`).join('');

/** The forms that carry the lines of the API server's log as text. */
export const messageForms = {
  'filter-log-events': (messages) => indented({ events: messages.map(cloudWatchEvent), searchedLogStreams: [] }, 4),
  'get-log-events, page after page': (messages) =>
    messages.map((message) => indented({ events: [cloudWatchEvent(message)], nextForwardToken: 'f/1' }, 4)).join(''),
  'get-query-results': (messages) =>
    indented({ results: messages.map(insightsRow), statistics: { recordsMatched: 1 }, status: 'Complete' }, 4),
  'the Logs Insights console': (messages) =>
    indented(messages.map((message) => ({ '@timestamp': at(0), '@message': parsedIfJson(message) }))),
  Firehose: (messages) => messages.map((message) => JSON.stringify(subscriptionBatch(message))).join(''),
  'an export to S3': prefixed(at(0)),
  'aws logs tail': prefixed(`2026-03-01T09:00:00.000000+00:00 ${STREAM}`),
  'aws logs tail --format short': prefixed('2026-03-01T09:00:00'),
  'aws logs tail --format json': (messages) =>
    prefixed(`2026-03-01T09:00:00+00:00 ${STREAM}`)(
      messages.map((message) => (message.endsWith('}') ? `\n${indented(JSON.parse(message), 4)}` : message)),
    ),
  'an Azure storage account': (messages) => jsonLines(...messages.map(azureRecord)),
  'an Event Hub': (messages) => jsonLines({ records: messages.map(azureRecord) }),
  AzureDiagnostics: (messages) => indented(messages.map((log_s) => ({ Category: 'kube-audit', Message: '', log_s }))),
};

const asText = (value) => (value === undefined ? 'None' : JSON.stringify(value));

export const aksRow = (event, dynamic = asText) => ({
  Annotations: dynamic(event.annotations),
  AuditId: event.auditID,
  ObjectRef: dynamic(event.objectRef),
  RequestObject: dynamic(event.requestObject),
  RequestReceivedTime: event.requestReceivedTimestamp,
  RequestUri: event.requestURI,
  ResponseObject: dynamic(event.responseObject),
  ResponseStatus: dynamic(event.responseStatus),
  Stage: event.stage,
  StageReceivedTime: event.stageTimestamp,
  TableName: 'PrimaryResult',
  User: dynamic(event.user),
  Verb: event.verb,
});

const GRPC_STATUS = { 101: {}, 200: { code: 0 }, 201: {}, 403: { code: 7 }, 409: { code: 10 } };

export function gkeEntry(event, payload = {}) {
  const { apiGroup = 'core', namespace, resource, name, subresource } = event.objectRef;
  const joined = (separator, ...parts) => parts.filter(Boolean).join(separator);
  const opens = event.stage === 'ResponseStarted';
  const closes = !opens && event.responseStatus.code === 101;
  return {
    insertId: `${event.auditID}-${event.stage}`,
    labels: event.annotations,
    operation: { id: event.auditID, producer: 'k8s.io', first: !closes || undefined, last: !opens || undefined },
    protoPayload: {
      '@type': 'type.googleapis.com/google.cloud.audit.AuditLog',
      authenticationInfo: { principalEmail: event.user.username },
      methodName: joined('.', 'io.k8s', apiGroup, 'v1', resource, subresource, event.verb),
      request: event.requestObject,
      resourceName: joined('/', apiGroup, 'v1', namespace && `namespaces/${namespace}`, resource, name, subresource),
      response: event.responseObject,
      serviceName: 'k8s.io',
      status: GRPC_STATUS[event.responseStatus.code],
      ...payload,
    },
    resource: { type: 'k8s_cluster', labels: { cluster_name: 'prod' } },
    timestamp: event.stageTimestamp,
  };
}

export const forms = {
  ...Object.fromEntries(
    Object.entries(messageForms).map(([name, write]) => [
      name,
      (events) => write(events.map((event) => JSON.stringify(event))),
    ]),
  ),
  'AKSAudit from az': (events) => indented(events.map((event) => aksRow(event))),
  'AKSAudit with objects in its columns': (events) =>
    jsonLines(...events.map((event) => aksRow(event, (value) => value ?? null))),
  'a GKE sink': (events) => jsonLines(...events.map((event) => gkeEntry(event))),
  'gcloud logging read': (events) => indented(events.map((event) => gkeEntry(event)).reverse()),
};
