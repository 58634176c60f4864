# Rendered from the chart's defaults by `npm run generate`.
---
# Source: blackstart/templates/proxy.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: blackstart
  namespace: blackstart
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 100%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: blackstart
      app.kubernetes.io/component: proxy

---
# Source: blackstart/templates/hooks/status.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-test
  namespace: blackstart
---
# Source: blackstart/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart
  namespace: blackstart
---
# Source: blackstart/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-controller
  namespace: blackstart
---
# Source: blackstart/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: blackstart
  namespace: blackstart
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    admin:
      port: 9744
    adopt:
      automatic: true
    certificates:
      issue: true
      secret: blackstart-tls
    engines:
    - name: kyverno
      type: kyverno
    listen:
      port: 9743
    mirrors:
      service: blackstart
    namespace: blackstart
    presets:
    - core
    rules: []
    sweep:
      enabled: true
    tls:
      certFile: /etc/blackstart-tls/tls.crt
      keyFile: /etc/blackstart-tls/tls.key
    wake:
      enabled: true
      flux: false

---
# Source: blackstart/templates/hooks/status.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-test
rules:
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - namespaces
    - nodes
    - services
    verbs:
    - list
  - apiGroups:
    - apps
    resources:
    - deployments
    - daemonsets
    - statefulsets
    verbs:
    - get
    - list
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingadmissionpolicies
    verbs:
    - list
---
# Source: blackstart/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart
rules:
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resourceNames:
    - kyverno-svc
    resources:
    - services
    verbs:
    - list
    - watch
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    verbs:
    - list
    - watch
---
# Source: blackstart/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-controller
rules:
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    verbs:
    - list
    - watch
    - create
    - delete
  - apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - kyverno-resource-validating-webhook-cfg-blackstart
    - kyverno-resource-mutating-webhook-cfg-blackstart
    - 0-reach-blackstart
    resources:
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    verbs:
    - update
  - apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - kyverno-resource-validating-webhook-cfg
    resources:
    - validatingwebhookconfigurations
    verbs:
    - get
    - update
    - patch
  - apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - kyverno-resource-mutating-webhook-cfg
    resources:
    - mutatingwebhookconfigurations
    verbs:
    - get
    - update
    - patch
  - apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - blackstart-in-place
    resources:
    - mutatingadmissionpolicies
    - mutatingadmissionpolicybindings
    verbs:
    - get
  - apiGroups:
    - ""
    resourceNames:
    - kyverno
    resources:
    - configmaps
    verbs:
    - get
    - update
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingadmissionpolicies
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - namespaces
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - list
  - nonResourceURLs:
    - /metrics
    verbs:
    - get
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - services
    verbs:
    - get
    - list
  - apiGroups:
    - apps
    resources:
    - deployments
    - daemonsets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - statefulsets
    verbs:
    - get
    - list
  - apiGroups:
    - apiextensions.k8s.io
    resources:
    - customresourcedefinitions
    verbs:
    - get
    - list
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - kyverno-health
    resources:
    - leases
    verbs:
    - get
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - list
  - apiGroups:
    - apps
    resources:
    - replicasets
    - daemonsets
    - statefulsets
    verbs:
    - list
    - patch
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - list
    - patch
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
---
# Source: blackstart/templates/hooks/status.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-test
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: blackstart-test }
subjects:
  - { kind: ServiceAccount, namespace: blackstart, name: blackstart-test }
---
# Source: blackstart/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: blackstart }
subjects:
  - { kind: ServiceAccount, namespace: blackstart, name: blackstart }
---
# Source: blackstart/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: blackstart-controller }
subjects:
  - { kind: ServiceAccount, namespace: blackstart, name: blackstart-controller }
---
# Source: blackstart/templates/hooks/status.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-test
  namespace: blackstart
rules:
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - blackstart-controller
    resources:
    - leases
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - pods/proxy
    verbs:
    - get
  - apiGroups:
    - ""
    resourceNames:
    - blackstart
    - blackstart-status
    - blackstart-sweep
    resources:
    - configmaps
    verbs:
    - get
---
# Source: blackstart/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart
  namespace: blackstart
rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    verbs:
    - list
    - watch
---
# Source: blackstart/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-controller
  namespace: blackstart
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - blackstart-controller
    - blackstart-history
    resources:
    - leases
    verbs:
    - get
    - update
  - apiGroups:
    - ""
    resources:
    - configmaps
    verbs:
    - list
    - watch
    - create
  - apiGroups:
    - ""
    resourceNames:
    - blackstart-status
    - blackstart-sweep
    - blackstart-history-between
    - blackstart-history-0
    - blackstart-history-1
    - blackstart-history-2
    - blackstart-history-3
    - blackstart-history-4
    - blackstart-history-5
    - blackstart-history-6
    - blackstart-history-7
    - blackstart-history-8
    - blackstart-history-9
    - blackstart-history-10
    - blackstart-history-11
    - blackstart-history-12
    - blackstart-history-13
    - blackstart-history-14
    - blackstart-history-15
    - blackstart-history-16
    - blackstart-history-17
    - blackstart-history-18
    - blackstart-history-19
    - blackstart-history-20
    - blackstart-history-21
    - blackstart-history-22
    - blackstart-history-23
    - blackstart-history-24
    - blackstart-history-25
    - blackstart-history-26
    - blackstart-history-27
    - blackstart-history-28
    - blackstart-history-29
    - blackstart-history-30
    - blackstart-history-31
    - blackstart-history-32
    - blackstart-history-33
    - blackstart-history-34
    - blackstart-history-35
    - blackstart-history-36
    - blackstart-history-37
    - blackstart-history-38
    - blackstart-history-39
    - blackstart-history-40
    - blackstart-history-41
    - blackstart-history-42
    - blackstart-history-43
    - blackstart-history-44
    - blackstart-history-45
    - blackstart-history-46
    - blackstart-history-47
    - blackstart-history-48
    - blackstart-history-49
    - blackstart-history-50
    - blackstart-history-51
    - blackstart-history-52
    - blackstart-history-53
    - blackstart-history-54
    - blackstart-history-55
    - blackstart-history-56
    - blackstart-history-57
    - blackstart-history-58
    - blackstart-history-59
    - blackstart-history-60
    - blackstart-history-61
    - blackstart-history-62
    - blackstart-history-63
    - blackstart-history-64
    - blackstart-history-65
    - blackstart-history-66
    - blackstart-history-67
    - blackstart-history-68
    - blackstart-history-69
    - blackstart-history-70
    - blackstart-history-71
    - blackstart-history-72
    - blackstart-history-73
    - blackstart-history-74
    - blackstart-history-75
    - blackstart-history-76
    - blackstart-history-77
    - blackstart-history-78
    - blackstart-history-79
    - blackstart-history-80
    - blackstart-history-81
    - blackstart-history-82
    - blackstart-history-83
    - blackstart-history-84
    - blackstart-history-85
    - blackstart-history-86
    - blackstart-history-87
    - blackstart-history-88
    - blackstart-history-89
    - blackstart-history-90
    - blackstart-history-91
    - blackstart-history-92
    - blackstart-history-93
    - blackstart-history-94
    - blackstart-history-95
    - blackstart-history-96
    - blackstart-history-97
    - blackstart-history-98
    - blackstart-history-99
    - blackstart-history-100
    - blackstart-history-101
    - blackstart-history-102
    - blackstart-history-103
    - blackstart-history-104
    - blackstart-history-105
    - blackstart-history-106
    - blackstart-history-107
    - blackstart-history-108
    - blackstart-history-109
    - blackstart-history-110
    - blackstart-history-111
    - blackstart-history-112
    - blackstart-history-113
    - blackstart-history-114
    - blackstart-history-115
    - blackstart-history-116
    - blackstart-history-117
    - blackstart-history-118
    - blackstart-history-119
    - blackstart-history-120
    - blackstart-history-121
    - blackstart-history-122
    - blackstart-history-123
    - blackstart-history-124
    - blackstart-history-125
    - blackstart-history-126
    - blackstart-history-127
    - blackstart-history-128
    - blackstart-history-129
    - blackstart-history-130
    - blackstart-history-131
    - blackstart-history-132
    - blackstart-history-133
    - blackstart-history-134
    - blackstart-history-135
    - blackstart-history-136
    - blackstart-history-137
    - blackstart-history-138
    - blackstart-history-139
    - blackstart-history-140
    - blackstart-history-141
    - blackstart-history-142
    - blackstart-history-143
    - blackstart-history-144
    - blackstart-history-145
    - blackstart-history-146
    - blackstart-history-147
    - blackstart-history-148
    - blackstart-history-149
    - blackstart-history-150
    - blackstart-history-151
    - blackstart-history-152
    - blackstart-history-153
    - blackstart-history-154
    - blackstart-history-155
    - blackstart-history-156
    - blackstart-history-157
    - blackstart-history-158
    - blackstart-history-159
    - blackstart-history-160
    - blackstart-history-161
    - blackstart-history-162
    - blackstart-history-163
    - blackstart-history-164
    - blackstart-history-165
    - blackstart-history-166
    - blackstart-history-167
    - blackstart-history-168
    - blackstart-history-169
    - blackstart-history-170
    - blackstart-history-171
    - blackstart-history-172
    - blackstart-history-173
    - blackstart-history-174
    - blackstart-history-175
    - blackstart-history-176
    - blackstart-history-177
    - blackstart-history-178
    - blackstart-history-179
    - blackstart-history-180
    - blackstart-history-181
    - blackstart-history-182
    - blackstart-history-183
    - blackstart-history-184
    - blackstart-history-185
    - blackstart-history-186
    - blackstart-history-187
    - blackstart-history-188
    - blackstart-history-189
    - blackstart-history-190
    - blackstart-history-191
    - blackstart-history-192
    - blackstart-history-193
    - blackstart-history-194
    - blackstart-history-195
    - blackstart-history-196
    - blackstart-history-197
    - blackstart-history-198
    - blackstart-history-199
    resources:
    - configmaps
    verbs:
    - get
    - update
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resourceNames:
    - blackstart-tls
    resources:
    - secrets
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - podtemplates
    verbs:
    - create
  - apiGroups:
    - ""
    resources:
    - secrets
    verbs:
    - create
  - apiGroups:
    - ""
    resourceNames:
    - blackstart-ca
    - blackstart-tls
    resources:
    - secrets
    verbs:
    - get
    - update
---
# Source: blackstart/templates/hooks/status.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-test
  namespace: blackstart
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackstart-test }
subjects:
  - { kind: ServiceAccount, namespace: blackstart, name: blackstart-test }
---
# Source: blackstart/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart
  namespace: blackstart
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackstart }
subjects:
  - { kind: ServiceAccount, namespace: blackstart, name: blackstart }
---
# Source: blackstart/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: 0.1.0
  name: blackstart-controller
  namespace: blackstart
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackstart-controller }
subjects:
  - { kind: ServiceAccount, namespace: blackstart, name: blackstart-controller }

---
# Source: blackstart/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: blackstart-metrics
  namespace: blackstart
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # An unready replica is the one worth looking at.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: blackstart
  ports:
    - { name: admin, port: 9744, targetPort: admin }

---
# Source: blackstart/templates/proxy.yaml
apiVersion: v1
kind: Service
metadata:
  name: blackstart
  namespace: blackstart
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/component: proxy
  # By name, so that while the port changes each one leads only to the pods that serve it.
  ports:
    - { name: https-9743, port: 9743, targetPort: https-9743 }
---
# Source: blackstart/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blackstart-controller
  namespace: blackstart
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: blackstart
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: blackstart
        istio.io/dataplane-mode: none
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
        blackstart.io/start-settings: "fe44a8cccd89edae"
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      nodeSelector:
        kubernetes.io/os: linux
      serviceAccountName: blackstart-controller
      # It looks up no name but the API server's and that of an engine's `url`.
      dnsPolicy: Default
      priorityClassName: "system-cluster-critical"
      tolerations:
        - { key: CriticalAddonsOnly, operator: Exists }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: blackstart
              app.kubernetes.io/component: controller
      containers:
        - name: blackstart
          image: "blackstart:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          args: [controller, --config, /etc/blackstart/config.yaml, --config-map, blackstart]
          ports:
            - { name: admin, containerPort: 9744 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 1
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /livez, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 96Mi
          volumeMounts:
            - { name: config, mountPath: /etc/blackstart, readOnly: true }
      volumes:
        - { name: config, configMap: { name: blackstart } }

---
# Source: blackstart/templates/proxy.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blackstart
  namespace: blackstart
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: blackstart
      app.kubernetes.io/component: proxy
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  # Time for a new replica to reach every API server's endpoints before the next one leaves them.
  minReadySeconds: 2
  template:
    metadata:
      labels:
        app.kubernetes.io/component: proxy
        app.kubernetes.io/name: blackstart
        istio.io/dataplane-mode: none
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
        blackstart.io/start-settings: "fe44a8cccd89edae"
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      nodeSelector:
        kubernetes.io/os: linux
      serviceAccountName: blackstart
      hostNetwork: false
      dnsPolicy: Default
      priorityClassName: "system-cluster-critical"
      # The shutdown delay, and a request of 30 s after it.
      terminationGracePeriodSeconds: 45
      tolerations:
        - { key: CriticalAddonsOnly, operator: Exists }
        - { key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30 }
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: proxy
                  app.kubernetes.io/name: blackstart
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: blackstart
              app.kubernetes.io/component: proxy
      containers:
        - name: blackstart
          image: "blackstart:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          args: [serve, --config, /etc/blackstart/config.yaml, --config-map, blackstart]
          ports:
            - { name: https-9743, containerPort: 9743 }
            - { name: admin, containerPort: 9744 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 1
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /livez, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 768Mi
            requests:
              cpu: 100m
              memory: 96Mi
          volumeMounts:
            - { name: config, mountPath: /etc/blackstart, readOnly: true }
            - { name: tls, mountPath: /etc/blackstart-tls, readOnly: true }
      volumes:
        - { name: config, configMap: { name: blackstart } }
        - { name: tls, secret: { secretName: "blackstart-tls" } }
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackstart-mirrors
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    excludeResourceRules:
    - apiGroups:
      - admissionregistration.k8s.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resourceNames:
      - kyverno-resource-validating-webhook-cfg
      resources:
      - validatingwebhookconfigurations
    - apiGroups:
      - admissionregistration.k8s.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resourceNames:
      - kyverno-resource-mutating-webhook-cfg
      resources:
      - mutatingwebhookconfigurations
    resourceRules:
    - apiGroups:
      - admissionregistration.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - validatingwebhookconfigurations
      - mutatingwebhookconfigurations
  matchConditions:
    - name: controller
      expression: request.userInfo.?username.orValue("") == "system:serviceaccount:blackstart:blackstart-controller"
  validations:
  - expression: '[object, oldObject].all(each, each == null || each.metadata.name.endsWith("-blackstart")
      && each.metadata.?labels["app.kubernetes.io/managed-by"].orValue("") == "blackstart")'
    message: the controller may touch only its own mirrors
  - expression: object == null || object.metadata.name in ["kyverno-resource-validating-webhook-cfg-blackstart","kyverno-resource-mutating-webhook-cfg-blackstart","0-reach-blackstart"]
    message: the controller may write only the mirrors of configured sources
  - expression: object == null || object.?webhooks.orValue([]).all(each, has(each.clientConfig.service)
      && each.clientConfig.service.namespace + "/" + each.clientConfig.service.name
      in ["blackstart/blackstart","kyverno/kyverno-svc"])
    message: a mirror may call only the proxy or the Service of a configured engine
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackstart-records
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: blackstart
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - secrets
      - configmaps
      - podtemplates
  matchConditions:
    - name: controller
      expression: request.userInfo.?username.orValue("") == "system:serviceaccount:blackstart:blackstart-controller"
  validations:
  - expression: 'request.resource.resource == "secrets" ? request.name in ["blackstart-ca",
      "blackstart-tls"] && dyn(object).type == "kubernetes.io/tls" : request.resource.resource
      == "podtemplates" ? request.dryRun : request.name in ["blackstart-status","blackstart-sweep","blackstart-history-between","blackstart-history-0","blackstart-history-1","blackstart-history-2","blackstart-history-3","blackstart-history-4","blackstart-history-5","blackstart-history-6","blackstart-history-7","blackstart-history-8","blackstart-history-9","blackstart-history-10","blackstart-history-11","blackstart-history-12","blackstart-history-13","blackstart-history-14","blackstart-history-15","blackstart-history-16","blackstart-history-17","blackstart-history-18","blackstart-history-19","blackstart-history-20","blackstart-history-21","blackstart-history-22","blackstart-history-23","blackstart-history-24","blackstart-history-25","blackstart-history-26","blackstart-history-27","blackstart-history-28","blackstart-history-29","blackstart-history-30","blackstart-history-31","blackstart-history-32","blackstart-history-33","blackstart-history-34","blackstart-history-35","blackstart-history-36","blackstart-history-37","blackstart-history-38","blackstart-history-39","blackstart-history-40","blackstart-history-41","blackstart-history-42","blackstart-history-43","blackstart-history-44","blackstart-history-45","blackstart-history-46","blackstart-history-47","blackstart-history-48","blackstart-history-49","blackstart-history-50","blackstart-history-51","blackstart-history-52","blackstart-history-53","blackstart-history-54","blackstart-history-55","blackstart-history-56","blackstart-history-57","blackstart-history-58","blackstart-history-59","blackstart-history-60","blackstart-history-61","blackstart-history-62","blackstart-history-63","blackstart-history-64","blackstart-history-65","blackstart-history-66","blackstart-history-67","blackstart-history-68","blackstart-history-69","blackstart-history-70","blackstart-history-71","blackstart-history-72","blackstart-history-73","blackstart-history-74","blackstart-history-75","blackstart-history-76","blackstart-history-77","blackstart-history-78","blackstart-history-79","blackstart-history-80","blackstart-history-81","blackstart-history-82","blackstart-history-83","blackstart-history-84","blackstart-history-85","blackstart-history-86","blackstart-history-87","blackstart-history-88","blackstart-history-89","blackstart-history-90","blackstart-history-91","blackstart-history-92","blackstart-history-93","blackstart-history-94","blackstart-history-95","blackstart-history-96","blackstart-history-97","blackstart-history-98","blackstart-history-99","blackstart-history-100","blackstart-history-101","blackstart-history-102","blackstart-history-103","blackstart-history-104","blackstart-history-105","blackstart-history-106","blackstart-history-107","blackstart-history-108","blackstart-history-109","blackstart-history-110","blackstart-history-111","blackstart-history-112","blackstart-history-113","blackstart-history-114","blackstart-history-115","blackstart-history-116","blackstart-history-117","blackstart-history-118","blackstart-history-119","blackstart-history-120","blackstart-history-121","blackstart-history-122","blackstart-history-123","blackstart-history-124","blackstart-history-125","blackstart-history-126","blackstart-history-127","blackstart-history-128","blackstart-history-129","blackstart-history-130","blackstart-history-131","blackstart-history-132","blackstart-history-133","blackstart-history-134","blackstart-history-135","blackstart-history-136","blackstart-history-137","blackstart-history-138","blackstart-history-139","blackstart-history-140","blackstart-history-141","blackstart-history-142","blackstart-history-143","blackstart-history-144","blackstart-history-145","blackstart-history-146","blackstart-history-147","blackstart-history-148","blackstart-history-149","blackstart-history-150","blackstart-history-151","blackstart-history-152","blackstart-history-153","blackstart-history-154","blackstart-history-155","blackstart-history-156","blackstart-history-157","blackstart-history-158","blackstart-history-159","blackstart-history-160","blackstart-history-161","blackstart-history-162","blackstart-history-163","blackstart-history-164","blackstart-history-165","blackstart-history-166","blackstart-history-167","blackstart-history-168","blackstart-history-169","blackstart-history-170","blackstart-history-171","blackstart-history-172","blackstart-history-173","blackstart-history-174","blackstart-history-175","blackstart-history-176","blackstart-history-177","blackstart-history-178","blackstart-history-179","blackstart-history-180","blackstart-history-181","blackstart-history-182","blackstart-history-183","blackstart-history-184","blackstart-history-185","blackstart-history-186","blackstart-history-187","blackstart-history-188","blackstart-history-189","blackstart-history-190","blackstart-history-191","blackstart-history-192","blackstart-history-193","blackstart-history-194","blackstart-history-195","blackstart-history-196","blackstart-history-197","blackstart-history-198","blackstart-history-199"]'
    message: the controller may create only its own certificates and records
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackstart-settings
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resourceNames:
      - kyverno
      resources:
      - configmaps
  matchConditions:
    - name: controller
      expression: request.userInfo.?username.orValue("") == "system:serviceaccount:blackstart:blackstart-controller"
  validations:
  - expression: request.namespace + "/" + request.name in ["kyverno/kyverno"] && object.metadata.?labels
      == oldObject.metadata.?labels && object.metadata.?finalizers == oldObject.metadata.?finalizers
      && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      object.metadata.?generateName == oldObject.metadata.?generateName && object.metadata.?annotations
      == oldObject.metadata.?annotations && object.?binaryData == oldObject.?binaryData
      && object.?immutable == oldObject.?immutable && [object, oldObject].all(each,
      each.?data.orValue({}).all(key, key == "webhooks" || object.?data[?key] == oldObject.?data[?key]))
    message: the controller may change nothing in an engine's ConfigMap but the key
      webhooks
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackstart-sources
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - admissionregistration.k8s.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resourceNames:
      - kyverno-resource-validating-webhook-cfg
      resources:
      - validatingwebhookconfigurations
    - apiGroups:
      - admissionregistration.k8s.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resourceNames:
      - kyverno-resource-mutating-webhook-cfg
      resources:
      - mutatingwebhookconfigurations
  matchConditions:
    - name: controller
      expression: request.userInfo.?username.orValue("") == "system:serviceaccount:blackstart:blackstart-controller"
  validations:
  - expression: variables.was.size() == variables.now.size() && variables.now.all(i,
      w, [variables.was[i]].all(o, o.size() == w.size() && o.all(k, k == 'objectSelector'
      || (k in w && w[k] == o[k])) && o.?objectSelector.?matchLabels.orValue({}) ==
      w.?objectSelector.?matchLabels.orValue({}) && o.?objectSelector.?matchExpressions.orValue([]).filter(e,
      !(e.key in ['blackstart.io/replaced', 'blackstart.io/parked'])) == w.?objectSelector.?matchExpressions.orValue([]).filter(e,
      !(e.key in ['blackstart.io/replaced', 'blackstart.io/parked']))))
    message: the controller may change nothing in an engine's webhooks but their parking
  - expression: object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?finalizers
      == oldObject.metadata.?finalizers && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      && object.metadata.?generateName == oldObject.metadata.?generateName && [variables.before,
      variables.after].all(annotations, annotations.all(key, key.contains(".blackstart.io/")
      || key == "blackstart.io/release" || variables.before[?key] == variables.after[?key]))
    message: the controller may change nothing in a configuration's metadata but its
      own annotations
  - expression: 'object.?webhooks.orValue([]).all(each, !(''.'' + each.name).contains(''.by-blackstart.'')
      || (has(each.clientConfig.service) ? each.clientConfig.service.namespace + "/"
      + each.clientConfig.service.name in ["blackstart/blackstart","kyverno/kyverno-svc"]
      : each in oldObject.?webhooks.orValue([])))'
    message: an entry may call only the proxy or the Service of a configured engine
  variables:
  - expression: oldObject.?webhooks.orValue([]).filter(w, !('.' + w.name).contains('.by-blackstart.'))
    name: was
  - expression: object.?webhooks.orValue([]).filter(w, !('.' + w.name).contains('.by-blackstart.'))
    name: now
  - expression: oldObject.metadata.?annotations.orValue({})
    name: before
  - expression: object.metadata.?annotations.orValue({})
    name: after
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackstart-wake
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apps
      - batch
      - kustomize.toolkit.fluxcd.io
      - helm.toolkit.fluxcd.io
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - replicasets
      - daemonsets
      - statefulsets
      - jobs
      - kustomizations
      - helmreleases
  matchConditions:
    - name: controller
      expression: request.userInfo.?username.orValue("") == "system:serviceaccount:blackstart:blackstart-controller"
  validations:
  - expression: object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels
      && object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences
      == oldObject.metadata.?ownerReferences && object.metadata.?generateName == oldObject.metadata.?generateName
      && [variables.before, variables.after].all(annotations, annotations.all(key, key
      in variables.own || variables.before[?key] == variables.after[?key]))
    message: the controller may change nothing on a workload but its own annotation
  variables:
  - expression: '["blackstart.io/woken-at"] + (request.resource.group.endsWith(".fluxcd.io")
      ? ["reconcile.fluxcd.io/requestedAt", "reconcile.fluxcd.io/resetAt"] : [])'
    name: own
  - expression: oldObject.metadata.?annotations.orValue({})
    name: before
  - expression: object.metadata.?annotations.orValue({})
    name: after
---
# Source: blackstart/templates/allowance-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackstart-allowances
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: "blackstart" }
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
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackstart-mirrors
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: blackstart-mirrors
  validationActions: [Deny]
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackstart-records
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: blackstart-records
  validationActions: [Deny]
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackstart-settings
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: blackstart-settings
  validationActions: [Deny]
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackstart-sources
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: blackstart-sources
  validationActions: [Deny]
---
# Source: blackstart/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackstart-wake
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: blackstart-wake
  validationActions: [Deny]

---
# Source: blackstart/templates/allowance-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackstart-allowances
  labels:
    app.kubernetes.io/name: blackstart
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: blackstart-allowances
  validationActions: [Deny]
