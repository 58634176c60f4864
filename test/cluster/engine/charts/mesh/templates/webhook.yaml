apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mesh
webhooks:
  - name: inject.mesh.example.com
    clientConfig:
      caBundle: {{ .Values.caBundle }}
      service: { namespace: mesh, name: injector }
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE] }
    objectSelector:
      matchExpressions:
        - { key: mesh.example.com/control-plane, operator: DoesNotExist }
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
