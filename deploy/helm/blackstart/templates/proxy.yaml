{{- $proxy := .Values.proxy -}}
{{- $ports := include "blackstart.ports" . | fromJsonArray -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "blackstart.metadata" (list . "blackstart") | nindent 2 }}
spec:
  replicas: {{ $proxy.replicas }}
  selector:
    matchLabels:
      {{- include "blackstart.selector" "proxy" | nindent 6 }}
  strategy:
    rollingUpdate:
      {{- if $proxy.hostNetwork }}
      # A surge pod would wait for a host port that only an old pod can free.
      maxSurge: 0
      maxUnavailable: {{ include "blackstart.maxUnavailable" . }}
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  # Time for a new replica to reach every API server's endpoints before the next one leaves them.
  minReadySeconds: 2
  template:
    metadata:
      {{- include "blackstart.podMetadata" (list "proxy" $proxy) | nindent 6 }}
        {{- include "blackstart.restartAnnotation" . | nindent 8 }}
    spec:
      {{- include "blackstart.podSpec" (list . $proxy) | nindent 6 }}
      serviceAccountName: blackstart
      hostNetwork: {{ $proxy.hostNetwork }}
      dnsPolicy: {{ $proxy.dnsPolicy }}
      priorityClassName: {{ $proxy.priorityClassName | quote }}
      # The shutdown delay, and a request of 30 s after it.
      terminationGracePeriodSeconds: 45
      tolerations:
        {{- if $proxy.hostNetwork }}
        - { key: node.kubernetes.io/not-ready, operator: Exists }
        - { key: node.kubernetes.io/network-unavailable, operator: Exists }
        - { key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists }
        - { key: node.cilium.io/agent-not-ready, operator: Exists }
        {{- end }}
        - { key: CriticalAddonsOnly, operator: Exists }
        - { key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30 }
        {{- with $proxy.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      affinity:
        {{- toYaml (merge (deepCopy ($proxy.affinity | default dict)) (include "blackstart.apart" . | fromYaml)) | nindent 8 }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "blackstart.selector" "proxy" | nindent 14 }}
      containers:
        - name: blackstart
          {{- include "blackstart.container" . | nindent 10 }}
          args: [serve, --config, /etc/blackstart/config.yaml, --config-map, blackstart]
          ports:
            {{- range $ports }}
            - { name: https-{{ . }}, containerPort: {{ . }} }
            {{- end }}
            - { name: admin, containerPort: {{ .Values.config.admin.port }} }
          {{- include "blackstart.probes" . | nindent 10 }}
          resources:
            {{- toYaml $proxy.resources | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/blackstart, readOnly: true }
            - { name: tls, mountPath: /etc/blackstart-tls, readOnly: true }
            {{- with $proxy.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - { name: config, configMap: { name: blackstart } }
        - { name: tls, secret: { secretName: {{ .Values.config.certificates.secret | quote }} } }
        {{- with $proxy.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "blackstart.metadata" (list . .Values.config.mirrors.service) | nindent 2 }}
spec:
  selector:
    {{- include "blackstart.selector" "proxy" | nindent 4 }}
  # By name, so that while the port changes each one leads only to the pods that serve it.
  ports:
    {{- range $ports }}
    - { name: https-{{ . }}, port: {{ . }}, targetPort: https-{{ . }} }
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "blackstart.metadata" (list . "blackstart") | nindent 2 }}
spec:
  maxUnavailable: {{ $proxy.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "blackstart.selector" "proxy" | nindent 6 }}
