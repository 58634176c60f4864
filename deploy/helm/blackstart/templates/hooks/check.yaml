{{- define "blackstart.checkGrants" -}}
annotations:
  {{- include "blackstart.hookSupport" "pre-install,pre-upgrade" | nindent 2 }}
{{- /* While an engine is down, new cluster RBAC is refused just when a change would mend it. So rights that exist are preferred. */}}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "blackstart-test" }}
{{- if and (lookup "v1" "ServiceAccount" .Release.Namespace "blackstart-test") (contains "daemonsets" (toJson $role)) }}
account: blackstart-test
{{- else }}
cluster:
  {{- include "blackstart.checkReads" . | nindent 2 }}
{{- end }}
namespace:
  {{- /* For dry runs, which RBAC cannot tell from real writes. */}}
  - { apiGroups: [""], resources: [pods], verbs: [create] }
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [get] }
{{- end -}}

{{- if .Values.checkConfig -}}
{{- /*
Running pods would survive a bad config by keeping the last good one, and the next boot would not. The Job also reads
the mirrors, which a template cannot: Argo CD renders with no cluster.
*/ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "blackstart.metadata" (list . "blackstart-check") | nindent 2 }}
  annotations:
    {{- include "blackstart.hookSupport" "pre-install,pre-upgrade,pre-rollback" | nindent 4 }}
data:
  config.yaml: |
    {{- include "blackstart.config" . | nindent 4 }}
  workloads.yaml: |
    {{- include (print .Template.BasePath "/proxy.yaml") . | nindent 4 }}
    ---
    {{- include (print .Template.BasePath "/controller.yaml") . | nindent 4 }}
{{- $args := list "--cluster" "--skip-files" "--config" "/etc/blackstart/config.yaml" }}
{{- $job := dict "command" "check" "args" $args "configMap" "blackstart-check" }}
---
{{ include "blackstart.hookJob" (list . (merge (dict "name" "blackstart-check-rollback" "hook" "pre-rollback" "account" "blackstart-controller") $job)) }}
{{- $grants := include "blackstart.checkGrants" . | fromYaml }}
---
{{ include "blackstart.account" (list . "blackstart-check" $grants) }}
{{- $args = concat $args (list "--filename" "/etc/blackstart/workloads.yaml") }}
---
{{ include "blackstart.hookJob" (list . (merge (dict "hook" "pre-install,pre-upgrade" "account" ($grants.account | default "blackstart-check") "args" $args) $job)) }}
{{- end }}
