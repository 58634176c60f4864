{{- $controller := .Values.controller -}}
{{- /* The sweep calls each engine as the proxy does. */ -}}
{{- $needsFiles := and .Values.config.sweep.enabled (include "blackstart.names" . | fromJson).files -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "blackstart.metadata" (list . "blackstart-controller") | nindent 2 }}
spec:
  replicas: {{ $controller.replicas }}
  selector:
    matchLabels:
      {{- include "blackstart.selector" "controller" | nindent 6 }}
  template:
    metadata:
      {{- include "blackstart.podMetadata" (list "controller" $controller) | nindent 6 }}
        {{- include "blackstart.restartAnnotation" . | nindent 8 }}
    spec:
      {{- include "blackstart.podSpec" (list . $controller) | nindent 6 }}
      serviceAccountName: blackstart-controller
      # It looks up no name but the API server's and that of an engine's `url`.
      dnsPolicy: Default
      priorityClassName: {{ $controller.priorityClassName | quote }}
      tolerations:
        - { key: CriticalAddonsOnly, operator: Exists }
        {{- with $controller.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $controller.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "blackstart.selector" "controller" | nindent 14 }}
      containers:
        - name: blackstart
          {{- include "blackstart.container" . | nindent 10 }}
          args: [controller, --config, /etc/blackstart/config.yaml, --config-map, blackstart]
          ports:
            - { name: admin, containerPort: {{ .Values.config.admin.port }} }
          {{- include "blackstart.probes" . | nindent 10 }}
          resources:
            {{- toYaml $controller.resources | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/blackstart, readOnly: true }
            {{- with and $needsFiles .Values.proxy.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - { name: config, configMap: { name: blackstart } }
        {{- with and $needsFiles .Values.proxy.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
