{{- define "blackstart.labels" -}}
app.kubernetes.io/name: blackstart
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Takes the name of a component. */}}
{{- define "blackstart.selector" -}}
app.kubernetes.io/name: blackstart
app.kubernetes.io/component: {{ . }}
{{- end -}}

{{/* Takes (list $ name). */}}
{{- define "blackstart.metadata" -}}
name: {{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels:
  {{- include "blackstart.labels" (first .) | nindent 2 }}
{{- end -}}

{{/* Takes (list component values). A sidecar would make the pod depend on a mesh that is down too. */}}
{{- define "blackstart.podMetadata" -}}
{{- $values := last . -}}
labels:
  {{- $own := include "blackstart.selector" (first .) | fromYaml }}
  {{- toYaml (merge $own (dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none") $values.podLabels) | nindent 2 }}
annotations:
  {{- toYaml (merge (dict "linkerd.io/inject" "disabled") $values.podAnnotations) | nindent 2 }}
{{- end -}}

{{/* Takes (list $ values). */}}
{{- define "blackstart.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
nodeSelector:
  {{- toYaml (merge (dict "kubernetes.io/os" "linux") (last .).nodeSelector) | nindent 2 }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "blackstart.container" -}}
{{- $image := .Values.image -}}
image: {{ print $image.repository (ternary (print "@" $image.digest) (print ":" ($image.tag | default .Chart.AppVersion)) (ne $image.digest "")) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{/* A node that is starting has little CPU to spare, so liveness is patient. */}}
{{- define "blackstart.probes" -}}
readinessProbe:
  httpGet: { path: /readyz, port: admin }
  periodSeconds: 1
  timeoutSeconds: 5
livenessProbe:
  httpGet: { path: /livez, port: admin }
  timeoutSeconds: 5
  failureThreshold: 6
{{- end -}}

{{/* Restarts the pods when a key changes that they read only at start. Ports are in the pod spec already. */}}
{{- define "blackstart.restartAnnotation" -}}
{{- $config := .Values.config -}}
blackstart.io/start-settings: {{ list $config.kubernetes $config.listen.host $config.admin.host | toJson | sha256sum | trunc 16 | quote }}
{{- end -}}

{{/*
How many replicas on the host network a rollout may take down. Those beyond the number of nodes can never get their
port, and unless they are allowed for, the rollout waits for them for ever.
*/}}
{{- define "blackstart.maxUnavailable" -}}
{{- $nodes := 0 -}}
{{- range (lookup "v1" "Node" "" "").items -}}
  {{- if not (contains "node-role.kubernetes.io/control-plane" (toJson .spec.taints)) -}}
    {{- $nodes = add1 $nodes -}}
  {{- end -}}
{{- end -}}
{{- ternary 1 (max 1 (add1 (sub .Values.proxy.replicas $nodes))) (eq $nodes 0) -}}
{{- end -}}

{{/* Keeps the proxy's replicas on different nodes. A second spread constraint would do nothing where nodes have no zone. */}}
{{- define "blackstart.apart" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            {{- include "blackstart.selector" "proxy" | nindent 12 }}
{{- end -}}
