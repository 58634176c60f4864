{{- if .Values.checkConfig -}}
{{- /* Running pods would survive a bad config by keeping the last good one, and the next boot would not. */ -}}
{{- $hook := "pre-install,pre-upgrade" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "blackstart.metadata" (list . "blackstart-check") | nindent 2 }}
  annotations:
    {{- include "blackstart.hookSupport" $hook | nindent 4 }}
data:
  config.yaml: |
    {{- include "blackstart.config" . | nindent 4 }}
---
{{ $args := list "--skip-files" "--config" "/etc/blackstart/config.yaml" -}}
{{ include "blackstart.hookJob" (list . (dict "command" "check" "hook" $hook "args" $args "configMap" true)) }}
{{- end }}
