{{- /* Each entry becomes a ValidatingAdmissionPolicy that applies to the controller's account alone. None may match
pods: even one that a condition skips costs every tenant's pod create about 0.4 ms. */ -}}
{{- define "blackstart.confinement" -}}
{{- $config := .Values.config -}}
{{- $names := include "blackstart.names" . | fromJson -}}
{{- /* Under either route, since the controller gets a new config only after this has changed. */ -}}
{{- $callable := toJson (prepend $names.addresses (print .Release.Namespace "/" $config.mirrors.service)) -}}
{{- $sources := include "blackstart.sourceRules" (list . (list "UPDATE")) | fromJsonArray -}}
mirrors:
  match:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [CREATE, UPDATE, DELETE]
    {{- with $sources }}
    excludeResourceRules: {{ toJson . }}
    {{- end }}
  validations:
    - message: the controller may touch only its own mirrors
      expression: >-
        [object, oldObject].all(each, each == null || each.metadata.name.endsWith("-blackstart") &&
        each.metadata.?labels["app.kubernetes.io/managed-by"].orValue("") == "blackstart")
    - message: the controller may write only the mirrors of configured sources
      expression: object == null || object.metadata.name in {{ toJson (append $names.mirrors "0-reach-blackstart") }}
    - message: a mirror may call only the proxy or the Service of a configured engine
      expression: >-
        object == null || object.?webhooks.orValue([]).all(each, has(each.clientConfig.service) &&
        each.clientConfig.service.namespace + "/" + each.clientConfig.service.name in {{ $callable }})
{{- with $sources }}
sources:
  match:
    resourceRules: {{ toJson . }}
  variables:
    - { name: was, expression: {{ include "blackstart.ownWebhooks" "oldObject" | quote }} }
    - { name: now, expression: {{ include "blackstart.ownWebhooks" "object" | quote }} }
    - { name: before, expression: "oldObject.metadata.?annotations.orValue({})" }
    - { name: after, expression: "object.metadata.?annotations.orValue({})" }
  validations:
    - message: the controller may change nothing in an engine's webhooks but their parking
      expression: >-
        {{- include "blackstart.sameWebhooks" "['blackstart.io/replaced', 'blackstart.io/parked']" | nindent 8 }}
    - message: the controller may change nothing in a configuration's metadata but its own annotations
      expression: >-
        {{- include "blackstart.sameMetadata" . | nindent 8 }} &&
        [variables.before, variables.after].all(annotations, annotations.all(key,
        key.contains(".blackstart.io/") || key == "blackstart.io/release" || variables.before[?key] == variables.after[?key]))
    - message: an entry may call only the proxy or the Service of a configured engine
      expression: >-
        object.?webhooks.orValue([]).all(each, !{{ include "blackstart.isEntry" "each" }} ||
        (has(each.clientConfig.service)
        ? each.clientConfig.service.namespace + "/" + each.clientConfig.service.name in {{ $callable }}
        : each in oldObject.?webhooks.orValue([])))
{{- end }}
{{- with $names.settings }}
settings:
  match:
    resourceRules:
      - { apiGroups: [""], apiVersions: ["*"], resources: [configmaps], resourceNames: {{ toJson . }}, operations: [UPDATE] }
  validations:
    - message: the controller may change nothing in an engine's ConfigMap but the key webhooks
      expression: >-
        request.namespace + "/" + request.name in {{ toJson $names.settingsAt }} &&
        {{- include "blackstart.sameMetadata" . | nindent 8 }} &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.?binaryData == oldObject.?binaryData && object.?immutable == oldObject.?immutable &&
        [object, oldObject].all(each, each.?data.orValue({}).all(key, key == "webhooks" || object.?data[?key] == oldObject.?data[?key]))
{{- end }}
records:
  match:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ quote .Release.Namespace }} }
    resourceRules:
      - { apiGroups: [""], apiVersions: ["*"], resources: [secrets, configmaps, podtemplates], operations: [CREATE] }
  validations:
    - message: the controller may create only its own certificates and records
      expression: >-
        request.resource.resource == "secrets"
        ? request.name in ["blackstart-ca", {{ quote $config.certificates.secret }}] && dyn(object).type == "kubernetes.io/tls"
        : request.resource.resource == "podtemplates" ? request.dryRun
        : request.name in {{ include "blackstart.records" . }}
{{- if $config.wake.enabled }}
wake:
  match:
    resourceRules:
      - apiGroups: [apps, batch, kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io]
        apiVersions: ["*"]
        resources: [replicasets, daemonsets, statefulsets, jobs, kustomizations, helmreleases]
        operations: [UPDATE]
  variables:
    - name: own
      expression: >-
        ["blackstart.io/woken-at"] + (request.resource.group.endsWith(".fluxcd.io")
        ? ["reconcile.fluxcd.io/requestedAt", "reconcile.fluxcd.io/resetAt"] : [])
    - { name: before, expression: "oldObject.metadata.?annotations.orValue({})" }
    - { name: after, expression: "object.metadata.?annotations.orValue({})" }
  validations:
    - message: the controller may change nothing on a workload but its own annotation
      expression: >-
        object.spec == oldObject.spec &&
        {{- include "blackstart.sameMetadata" . | nindent 8 }} &&
        [variables.before, variables.after].all(annotations, annotations.all(key,
        key in variables.own || variables.before[?key] == variables.after[?key]))
{{- end }}
{{- end -}}

{{- $policies := include "blackstart.confinement" . | fromYaml -}}
{{- if $policies.Error }}{{ fail $policies.Error }}{{ end -}}
{{- range $name, $policy := $policies }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackstart-{{ $name }}
  labels:
    {{- include "blackstart.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- toYaml $policy.match | nindent 4 }}
  matchConditions:
    - name: controller
      expression: request.userInfo.?username.orValue("") == "system:serviceaccount:{{ $.Release.Namespace }}:blackstart-controller"
  {{- toYaml (omit $policy "match") | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackstart-{{ $name }}
  labels:
    {{- include "blackstart.labels" $ | nindent 4 }}
spec:
  policyName: blackstart-{{ $name }}
  validationActions: [Deny]
{{- end }}
