{{- /* Engines are read through ClusterRoles, because a Role would vanish with the engine's namespace. */ -}}
{{- define "blackstart.proxyGrants" -}}
{{- $names := include "blackstart.names" . | fromJson -}}
cluster:
  {{- with $names.services }}
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
  - { apiGroups: [""], resources: [services], resourceNames: {{ toJson . }}, verbs: [list, watch] }
  {{- end }}
  {{- /* All of them, since it serves whichever path one of them registers. */}}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch]
namespace:
  {{- /* The config, and allowances, whose names are generated. */}}
  - { apiGroups: [""], resources: [configmaps], verbs: [list, watch] }
{{- end -}}

{{- /* What RBAC cannot narrow here, admission-policy.yaml does. */ -}}
{{- define "blackstart.controllerGrants" -}}
{{- $names := include "blackstart.names" . | fromJson -}}
{{- $config := .Values.config -}}
cluster:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch, create, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: {{ toJson (append $names.mirrors "0-reach-blackstart") }}
    verbs: [update]
  {{- range $kind := list "validating" "mutating" }}
  {{- with get $names $kind | uniq }}
  - { apiGroups: [admissionregistration.k8s.io], resources: [{{ $kind }}webhookconfigurations], resourceNames: {{ toJson . }}, verbs: [get, update, patch] }
  {{- end }}
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    resourceNames: [blackstart-in-place]
    verbs: [get]
  {{- with $names.settings }}
  - { apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson . }}, verbs: [get, update] }
  {{- end }}
  - { apiGroups: [""], resources: [events], verbs: [create] }
  - { apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies], verbs: [list, watch] }
  - { apiGroups: [""], resources: [namespaces], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [nodes], verbs: [list] }
  {{- /* The API servers' own counts of fail-opens, and the Leases that say how many API servers there are. */}}
  - { nonResourceURLs: [/metrics], verbs: [get] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list] }
  {{- /* For the drill, and for the engines' own Services and Deployments. */}}
  - { apiGroups: [""], resources: [services], verbs: [get, list] }
  - { apiGroups: [apps], resources: [deployments, daemonsets], verbs: [get, list, watch] }
  - { apiGroups: [apps], resources: [statefulsets], verbs: [get, list] }
  - { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list] }
  {{- if $names.deployments }}
  {{- /* An engine's flags tell how it can be parked, and its pods whether those flags are in force. */}}
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  {{- end }}
  {{- if or $config.wake.enabled $config.sweep.enabled }}
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kyverno-health], verbs: [get] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list] }
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  {{- end }}
  {{- if $config.wake.enabled }}
  - { apiGroups: [""], resources: [events], verbs: [list] }
  - { apiGroups: [apps], resources: [replicasets, daemonsets, statefulsets], verbs: [list, patch] }
  - { apiGroups: [batch], resources: [jobs], verbs: [list, patch] }
  {{- if $config.wake.flux }}
  - { apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list, patch] }
  - { apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [list, patch] }
  {{- end }}
  {{- end }}
  {{- if $config.sweep.enabled }}
  - { apiGroups: [""], resources: [pods], verbs: [get] }
  {{- end }}
namespace:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [blackstart-controller, blackstart-history], verbs: [get, update] }
  - { apiGroups: [""], resources: [configmaps], verbs: [list, watch, create] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: {{ include "blackstart.records" . }}, verbs: [get, update] }
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ quote $config.certificates.secret }}], verbs: [list, watch] }
  {{- if $config.sweep.enabled }}
  - { apiGroups: [""], resources: [podtemplates], verbs: [create] }
  {{- end }}
  {{- if $config.certificates.issue }}
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [blackstart-ca, {{ quote $config.certificates.secret }}], verbs: [get, update] }
  {{- end }}
{{- end -}}

{{ include "blackstart.account" (list . "blackstart" (include "blackstart.proxyGrants" . | fromYaml)) }}
---
{{ include "blackstart.account" (list . "blackstart-controller" (include "blackstart.controllerGrants" . | fromYaml)) }}
