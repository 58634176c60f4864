// Finds the audit event in an entry of a log, as the API server writes it or as EKS, AKS and GKE export it. Each form has
// its event in one fixed place. Nothing is searched, since a request's body can hold anything.
import * as z from 'zod';
import { orNothing } from '../../errors.ts';
import { flag, optional, section, text, whole } from '../../objects/fields.ts';
import { isRecord } from '../../wire/json.ts';
import { type AuditEvent, auditEventSchema } from './audit-event.ts';
import { NOT_JSON } from './json-entries.ts';

const NO_EVENT = 'JSON, but no audit event';
export const OTHER_LOG = 'from another log of the control plane';
const MISSING_COLUMNS = 'rows that lack the column ResponseStatus or Annotations';

/** Of an EventList, CloudWatch's events, a subscription to them, a Logs Insights query, and an Event Hub message. */
export const BATCH_KEYS = ['items', 'events', 'logEvents', 'results', 'records'];

/** CloudWatch's export to S3 starts a line with the time, and `aws logs tail` adds the stream. */
export const LINE_PREFIX = /^\d{4}-\d\d-\d\dT[\d:.+Z-]+ (?:[\w-]+ ?)?(?=\{|$)/;

function fromNative(value: unknown): AuditEvent | string {
  return auditEventSchema.safeParse(value).data ?? NO_EVENT;
}

/** A line of the API server's log, which is text unless the export has parsed it. */
function fromMessage(message: unknown): AuditEvent | string {
  if (typeof message !== 'string') return fromNative(message);
  if (!message.startsWith('{')) return OTHER_LOG;
  const value: unknown = orNothing(() => JSON.parse(message));
  return value === undefined ? NOT_JSON : fromNative(value);
}

/** The Azure CLI prints each column as text: a dynamic one as JSON, and null as Python's `None`. */
function dynamicColumn(column: unknown): unknown {
  if (typeof column !== 'string') return column;
  if (column === '' || column === 'None') return undefined;
  return orNothing(() => JSON.parse(column)) ?? column;
}

/** A row of the table AKSAudit or AKSAuditAdmin. */
function fromAksRow(row: Record<string, unknown>): AuditEvent | string {
  // A query that drops these would make each request look admitted, or checked.
  if (!('ResponseStatus' in row && 'Annotations' in row)) return MISSING_COLUMNS;
  return fromNative({
    auditID: row.AuditId,
    stage: row.Stage,
    verb: row.Verb,
    requestURI: row.RequestUri,
    user: dynamicColumn(row.User),
    impersonatedUser: dynamicColumn(row.ImpersonatedUser),
    objectRef: dynamicColumn(row.ObjectRef),
    responseStatus: dynamicColumn(row.ResponseStatus),
    requestObject: dynamicColumn(row.RequestObject),
    responseObject: dynamicColumn(row.ResponseObject),
    requestReceivedTimestamp: row.RequestReceivedTime,
    stageTimestamp: row.StageReceivedTime,
    annotations: dynamicColumn(row.Annotations),
  });
}

const gkeEntrySchema = z.object({
  insertId: text,
  timestamp: z.string(),
  labels: z.unknown().optional(),
  operation: optional(z.object({ id: text, first: flag, last: flag })),
  protoPayload: z.object({
    serviceName: z.literal('k8s.io'),
    methodName: z.string(),
    resourceName: text,
    authenticationInfo: section({ principalEmail: text }),
    status: section({ code: whole }),
    request: z.unknown().optional(),
    response: z.unknown().optional(),
  }),
});

/** GROUP/VERSION[/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]]. A namespace has two subresources of its own. */
const GKE_RESOURCE_NAME =
  /^(?<group>[^/]+)\/[^/]+(?:\/namespaces\/(?<namespace>[^/]+)(?!\/(?:status|finalize)$))?\/(?<resource>[^/]+)(?:\/(?<name>[^/]*)(?:\/(?<subresource>[^/]+).*)?)?$/;

function gkeStage(operation: z.output<typeof gkeEntrySchema>['operation']): string {
  if (!operation || (operation.first && operation.last)) return 'ResponseComplete';
  // A connection has two entries, and no time in common to pair them by. The second gets a stage that is never listed.
  return operation.first ? 'ResponseStarted' : 'ConnectionClosed';
}

const GRPC_DEADLINE_EXCEEDED = 4;

/** A LogEntry of Cloud Audit Logs. */
function fromGkeEntry(entry: unknown): AuditEvent | string {
  const { data } = gkeEntrySchema.safeParse(entry);
  if (!data) return NO_EVENT;
  const { methodName, resourceName, authenticationInfo, status, request, response } = data.protoPayload;
  const { group, ...object } = GKE_RESOURCE_NAME.exec(resourceName ?? '')?.groups ?? {};
  // The code is gRPC's, where 0 is success and can be left out.
  const failed = status.code || (isRecord(response) && response.kind === 'Status' && response.status === 'Failure');
  return fromNative({
    auditID: data.operation?.id ?? data.insertId,
    stage: gkeStage(data.operation),
    verb: methodName.split('.').at(-1),
    user: { username: authenticationInfo.principalEmail },
    objectRef: { ...object, apiGroup: group === 'core' ? '' : group },
    responseStatus: { code: status.code === GRPC_DEADLINE_EXCEEDED ? 504 : failed ? 500 : 200 },
    requestObject: request,
    responseObject: response,
    requestReceivedTimestamp: data.timestamp,
    stageTimestamp: data.timestamp,
    annotations: data.labels,
  });
}

/** A string says why the entry is skipped. */
export function eventIn(entry: unknown): AuditEvent | string {
  // A row of a Logs Insights query.
  if (Array.isArray(entry)) return fromMessage(entry.find((cell) => cell?.field === '@message')?.value);
  if (!isRecord(entry) || 'auditID' in entry) return fromNative(entry);
  if ('protoPayload' in entry) return fromGkeEntry(entry);
  if ('AuditId' in entry) return fromAksRow(entry);
  // A CloudWatch event. A Kubernetes Event has a message too, but no timestamp.
  if ('message' in entry && 'timestamp' in entry) return fromMessage(entry.message);
  // The Logs Insights console, the table AzureDiagnostics, and an Azure diagnostic record.
  return fromMessage(entry['@message'] ?? entry.log_s ?? (isRecord(entry.properties) && entry.properties.log));
}
