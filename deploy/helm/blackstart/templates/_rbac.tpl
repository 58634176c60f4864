{{/*
A service account and its rights. Takes (list $ name grants), where grants has `cluster` and `namespace`, each a list of
rules. It may have `annotations`, and `account` to give the rights to one that exists.
*/}}
{{- define "blackstart.account" -}}
{{- $root := index . 0 -}}
{{- $name := index . 1 -}}
{{- $grants := index . 2 -}}
{{- if $grants.Error }}{{ fail $grants.Error }}{{ end -}}
{{- $shared := dict "name" $name "labels" (include "blackstart.labels" $root | fromYaml) -}}
{{- with $grants.annotations }}{{ $_ := set $shared "annotations" . }}{{ end -}}
{{- $local := merge (dict "namespace" $root.Release.Namespace) $shared -}}
{{- if not $grants.account -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $local | nindent 2 }}
{{- end }}
{{- range $kind, $rules := dict "ClusterRole" $grants.cluster "Role" $grants.namespace }}
{{- if $rules }}
{{- $metadata := ternary $local $shared (eq $kind "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, namespace: {{ $root.Release.Namespace }}, name: {{ $grants.account | default $name }} }
{{- end }}
{{- end }}
{{- end -}}

{{/* What the check Job reads of the cluster. */}}
{{- define "blackstart.checkReads" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [list]
- { apiGroups: [""], resources: [namespaces, nodes, services], verbs: [list] }
- { apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list] }
{{- end -}}
