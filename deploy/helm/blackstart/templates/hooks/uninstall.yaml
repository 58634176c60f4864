{{- define "blackstart.uninstallGrants" -}}
annotations:
  {{- include "blackstart.hookSupport" "pre-delete" | nindent 2 }}
{{- $names := include "blackstart.names" . | fromJson }}
cluster:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get, list, update, patch, delete]
  - { apiGroups: [apps], resources: [deployments], verbs: [get, list] }
  {{- with $names.services }}
  - { apiGroups: [""], resources: [services], resourceNames: {{ toJson . }}, verbs: [get] }
  {{- end }}
  {{- with $names.settings }}
  - { apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson . }}, verbs: [get, update] }
  {{- end }}
namespace:
  - { apiGroups: [""], resources: [configmaps], verbs: [create] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [blackstart-released], verbs: [get, update] }
  - { apiGroups: [apps], resources: [deployments/scale], resourceNames: [blackstart-controller], verbs: [patch] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [blackstart], verbs: [get] }
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [blackstart-status, blackstart-released], verbs: [delete] }
{{- end -}}

{{ include "blackstart.account" (list . "blackstart-uninstall" (include "blackstart.uninstallGrants" . | fromYaml)) }}
---
{{ include "blackstart.hookJob" (list . (dict "command" "uninstall" "hook" "pre-delete" "args" (list "--namespace" .Release.Namespace))) }}
