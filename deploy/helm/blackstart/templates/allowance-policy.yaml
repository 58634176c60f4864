{{- /* RBAC says who may allow. This makes an allowance's author, and its length, what they say they are. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackstart-allowances
  labels:
    {{- include "blackstart.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ quote .Release.Namespace }} }
    objectSelector:
      matchExpressions:
        - { key: blackstart.io/allowance, operator: Exists }
    resourceRules:
      - { apiGroups: [""], apiVersions: ["*"], resources: [configmaps], operations: [CREATE, UPDATE] }
  variables:
    - { name: user, expression: 'request.userInfo.?username.orValue("")' }
    - { name: after, expression: "object.?data.orValue({})" }
    - { name: before, expression: "oldObject.?data.orValue({})" }
  validations:
    - message: an allowance's author must be the user who creates it
      expression: >-
        oldObject != null ||
        variables.after[?"author"] == optional.of(variables.user) && !("revokedBy" in variables.after)
    - message: a ConfigMap that exists cannot become an allowance
      expression: oldObject == null || "blackstart.io/allowance" in oldObject.metadata.?labels.orValue({})
    - message: an allowance cannot be changed, except to revoke it once, in your own name
      expression: >-
        oldObject == null || variables.after == variables.before ||
        !("revokedBy" in variables.before) && variables.after[?"revokedBy"] == optional.of(variables.user) &&
        [variables.before, variables.after].all(data, data.all(key,
        key in ["revokedBy", "revokedAt"] || variables.before[?key] == variables.after[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackstart-allowances
  labels:
    {{- include "blackstart.labels" . | nindent 4 }}
spec:
  policyName: blackstart-allowances
  validationActions: [Deny]
