{{- define "blackstart.statusGrants" -}}
annotations:
  {{- include "blackstart.hookSupport" "test" | nindent 2 }}
cluster:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations, validatingadmissionpolicies]
    verbs: [list]
namespace:
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  - { apiGroups: [""], resources: [pods/proxy], verbs: [get] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [blackstart, blackstart-status, blackstart-sweep], verbs: [get] }
{{- end -}}

{{ include "blackstart.account" (list . "blackstart-status" (include "blackstart.statusGrants" . | fromYaml)) }}
---
{{ include "blackstart.hookJob" (list . (dict "command" "status" "hook" "test" "args" (list "--namespace" .Release.Namespace))) }}
