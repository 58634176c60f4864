{{/* What the admission policies share about the engines' own webhook configurations. */}}

{{/* Takes (list $ operations). Gives a JSON array of rules that match those configurations and no other. */}}
{{- define "blackstart.sourceRules" -}}
{{- $names := include "blackstart.names" (first .) | fromJson -}}
{{- $operations := last . -}}
{{- $rules := list -}}
{{- range $kind := list "validating" "mutating" -}}
  {{- with get $names $kind | uniq -}}
    {{- $rule := dict "apiGroups" (list "admissionregistration.k8s.io") "apiVersions" (list "v1") "operations" $operations -}}
    {{- $rules = append $rules (merge $rule (dict "resources" (list (print $kind "webhookconfigurations")) "resourceNames" .)) -}}
  {{- end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{/* CEL. Takes a webhook. */}}
{{- define "blackstart.isEntry" -}}
('.' + {{ . }}.name).contains('.by-blackstart.')
{{- end -}}

{{/* CEL. Takes a configuration, and gives its owner's webhooks. */}}
{{- define "blackstart.ownWebhooks" -}}
{{ . }}.?webhooks.orValue([]).filter(w, !{{ include "blackstart.isEntry" "w" }})
{{- end -}}

{{/* CEL. Whether the variables `was` and `now` hold the same webhooks, but for selectors on these keys. */}}
{{- define "blackstart.sameWebhooks" -}}
variables.was.size() == variables.now.size() && variables.now.all(i, w, [variables.was[i]].all(o,
o.size() == w.size() && o.all(k, k == 'objectSelector' || (k in w && w[k] == o[k])) &&
o.?objectSelector.?matchLabels.orValue({}) == w.?objectSelector.?matchLabels.orValue({}) &&
o.?objectSelector.?matchExpressions.orValue([]).filter(e, !(e.key in {{ . }})) ==
w.?objectSelector.?matchExpressions.orValue([]).filter(e, !(e.key in {{ . }}))))
{{- end -}}

{{/* CEL. Whether an update leaves alone all metadata but annotations and managed fields. */}}
{{- define "blackstart.sameMetadata" -}}
object.metadata.?labels == oldObject.metadata.?labels &&
object.metadata.?finalizers == oldObject.metadata.?finalizers &&
object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
object.metadata.?generateName == oldObject.metadata.?generateName
{{- end -}}
