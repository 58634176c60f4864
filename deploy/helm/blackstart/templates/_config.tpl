{{/* The config file, as the pods read it. */}}
{{- define "blackstart.config" -}}
{{- $tls := dict "certFile" "/etc/blackstart-tls/tls.crt" "keyFile" "/etc/blackstart-tls/tls.key" -}}
{{- toYaml (mergeOverwrite (deepCopy .Values.config) (dict "namespace" .Release.Namespace "tls" $tls)) -}}
{{- end -}}

{{/* The config takes one value where a list is expected. Gives a JSON array. */}}
{{- define "blackstart.list" -}}
{{- toJson (compact (ternary . (list .) (kindIs "slice" .))) -}}
{{- end -}}

{{/* The names of the objects that the configured engines own, and of their mirrors. Gives JSON. */}}
{{- define "blackstart.names" -}}
{{- $types := .Files.Get "engine-types.json" | fromJson -}}
{{- $names := dict "services" list "addresses" list "files" list "deployments" list "validating" list "mutating" list "mirrors" list "settings" list "settingsAt" list -}}
{{- range $engine := include "blackstart.list" .Values.config.engines | fromJsonArray -}}
  {{- $defaults := get $types ($engine.type | default "generic") -}}
  {{- if not $engine.url -}}
    {{- $service := dig "service" "name" (dig "service" "name" "" $defaults) $engine -}}
    {{- $_ := set $names "services" (append $names.services $service | uniq) -}}
    {{- $namespace := dig "service" "namespace" (dig "service" "namespace" "" $defaults) $engine -}}
    {{- $_ := set $names "addresses" (append $names.addresses (print $namespace "/" $service) | uniq) -}}
  {{- end -}}
  {{- $_ := set $names "files" (concat $names.files (compact (list $engine.caFile $engine.certFile))) -}}
  {{- with $engine.deployment | default $defaults.deployment -}}
    {{- $_ := set $names "deployments" (append $names.deployments . | uniq) -}}
  {{- end -}}
  {{- if eq ($engine.type | default "") "kyverno" -}}
    {{- $name := $engine.settingsConfigMap | default "kyverno" -}}
    {{- $_ := set $names "settings" (append $names.settings $name | uniq) -}}
    {{- $_ := set $names "settingsAt" (append $names.settingsAt (print (dig "service" "namespace" $defaults.service.namespace $engine) "/" $name)) -}}
  {{- end -}}
  {{- range $kind := list "validating" "mutating" -}}
    {{- $listed := get (ternary $engine.configurations $defaults (hasKey $engine "configurations")) $kind -}}
    {{- range include "blackstart.list" $listed | fromJsonArray -}}
      {{- $_ := set $names $kind (append (get $names $kind) .) -}}
      {{- $_ := set $names "mirrors" (append $names.mirrors (print . "-blackstart") | uniq) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* The ConfigMaps that the controller writes. Gives a JSON array. */}}
{{- define "blackstart.records" -}}
{{- $records := list "blackstart-status" "blackstart-sweep" "blackstart-history-between" -}}
{{- range until 200 }}{{ $records = append $records (print "blackstart-history-" .) }}{{ end -}}
{{- toJson $records -}}
{{- end -}}

{{/* The ports that the proxy serves. Gives a JSON array. */}}
{{- define "blackstart.ports" -}}
{{- toJson (compact (list .Values.config.listen.port .Values.config.listen.previousPort)) -}}
{{- end -}}

{{/* The part of the check Job's work that a template can do in its absence, and only under Helm itself. */}}
{{- define "blackstart.refuseDroppedPort" -}}
{{- $names := include "blackstart.names" . | fromJson -}}
{{- $ports := include "blackstart.ports" . | fromJsonArray -}}
{{- range $kind := list "validating" "mutating" -}}
  {{- range $source := get $names $kind -}}
    {{- $mirror := lookup "admissionregistration.k8s.io/v1" (print (title $kind) "WebhookConfiguration") "" (print $source "-blackstart") -}}
    {{- $inPlace := list -}}
    {{- range (lookup "admissionregistration.k8s.io/v1" (print (title $kind) "WebhookConfiguration") "" $source).webhooks -}}
      {{- if contains ".by-blackstart." (print "." .name) }}{{ $inPlace = append $inPlace . }}{{ end -}}
    {{- end -}}
    {{- $holder := ternary (print $source "-blackstart") $source (empty $inPlace) -}}
    {{- range $inPlace | default $mirror.webhooks -}}
      {{- with and (not (regexMatch "^(lifeline[.])?to-engine[.]" .name)) .clientConfig.service -}}
        {{- if not (has (float64 .port) $ports) -}}
          {{- fail (printf "%s still calls port %v. Set config.listen.previousPort to it until the mirrors have moved." $holder .port) -}}
        {{- end -}}
        {{- if ne .name $.Values.config.mirrors.service -}}
          {{- fail (printf "%s still calls the Service %s. Release its engine before you change config.mirrors.service." $holder .name) -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
