{{- /* Each entry becomes a ValidatingAdmissionPolicy that applies to the controller's account alone. None may match
pods: even one that a condition skips costs every tenant's pod create about 0.4 ms. */ -}}
{{- define "blackstart.confinement" -}}
{{- $config := .Values.config -}}
{{- $names := include "blackstart.names" . | fromJson -}}
mirrors:
  match:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - message: the controller may touch only its own mirrors
      expression: >-
        [object, oldObject].all(each, each == null || each.metadata.name.endsWith("-blackstart") &&
        each.metadata.?labels["app.kubernetes.io/managed-by"].orValue("") == "blackstart")
    - message: the controller may write only the mirrors of configured sources
      expression: object == null || object.metadata.name in {{ toJson (append $names.mirrors "0-reach-blackstart") }}
    {{- /* Under either route, since the controller gets a new config only after this has changed. */}}
    - message: a mirror may call only the proxy or the Service of a configured engine
      expression: >-
        object == null || object.?webhooks.orValue([]).all(each, has(each.clientConfig.service) &&
        each.clientConfig.service.namespace + "/" + each.clientConfig.service.name in
        {{ toJson (prepend $names.addresses (print .Release.Namespace "/" $config.mirrors.service)) }})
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
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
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
