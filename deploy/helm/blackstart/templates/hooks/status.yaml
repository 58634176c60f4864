{{- /*
`helm test --logs` asks for the log of a pod by the name of each test hook, and Helm 3 first deletes those that succeeded.
So the only hook is a Pod, which stays until the next test, and its rights are an ordinary part of the release.
*/ -}}
{{- define "blackstart.statusGrants" -}}
cluster:
  {{- /* The check Job of later upgrades uses this account too. */}}
  {{- include "blackstart.checkReads" . | nindent 2 }}
  - { apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies], verbs: [list] }
namespace:
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [blackstart-controller], verbs: [get] }
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  - { apiGroups: [""], resources: [pods/proxy], verbs: [get] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [blackstart, blackstart-status, blackstart-sweep], verbs: [get] }
{{- end -}}

{{ include "blackstart.account" (list . "blackstart-test" (include "blackstart.statusGrants" . | fromYaml)) }}
---
{{- $pod := include "blackstart.podMetadata" (list "status" .Values.controller) | fromYaml }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" "helm.sh/hook-output-log-policy" "hook-failed" }}
{{- $job := dict "command" "status" "account" "blackstart-test" "args" (list "--namespace" .Release.Namespace) }}
apiVersion: v1
kind: Pod
metadata:
  name: blackstart-status
  namespace: {{ .Release.Namespace }}
  {{- toYaml (merge (dict "annotations" $hook) $pod) | nindent 2 }}
spec:
  {{- include "blackstart.hookPodSpec" (list . $job) | nindent 2 }}
