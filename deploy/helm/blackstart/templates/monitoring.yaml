{{- $monitoring := .Values.monitoring -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "blackstart.metadata" (list . "blackstart-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # An unready replica is the one worth looking at.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: blackstart
  ports:
    - { name: admin, port: {{ .Values.config.admin.port }}, targetPort: admin }
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "blackstart.metadata" (list . "blackstart") | nindent 2 }}
    {{- with $monitoring.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "blackstart.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: admin
      interval: {{ $monitoring.serviceMonitor.interval }}
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "blackstart.metadata" (list . "blackstart") | nindent 2 }}
    {{- with $monitoring.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: blackstart-dashboard
  namespace: {{ $monitoring.dashboard.namespace | default .Release.Namespace }}
  labels:
    {{- toYaml (merge (include "blackstart.labels" . | fromYaml) $monitoring.dashboard.labels) | nindent 4 }}
data:
  blackstart.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
