{{- define "tenantseal.id" -}}
{{ .Values.controllerId | default .Release.Namespace }}
{{- end }}

{{/* The CLI finds an instance by this name and by the id label, so neither can be overridden. */}}
{{- define "tenantseal.name" -}}
tenantseal-{{ include "tenantseal.id" . }}
{{- end }}

{{/* One namespace a line. */}}
{{- define "tenantseal.watched" -}}
{{ .Values.watchNamespaces | default (list .Release.Namespace) | uniq | sortAlpha | join "\n" }}
{{- end }}

{{/* The same, with NAME=UID for a pinned one. */}}
{{- define "tenantseal.list" -}}
{{- $entries := list }}
{{- range include "tenantseal.watched" . | splitList "\n" }}
{{- $entries = append $entries (list . (get ($.Values.pins | default dict) .) | compact | join "=") }}
{{- end }}
{{- join "\n" $entries }}
{{- end }}

{{/* With a default, since `helm upgrade --reuse-values` has only the values of the chart before. */}}
{{- define "tenantseal.joinFrom" -}}
{{ dig "from" "" (.Values.join | default dict) }}
{{- end }}

{{/* One namespace a line; nothing if no backup is kept. */}}
{{- define "tenantseal.backupPlaces" -}}
{{- with .Values.backup }}
{{- if .to }}{{ append (.in | default list) $.Release.Namespace | uniq | join "\n" }}{{ end }}
{{- end }}
{{- end }}

{{- define "tenantseal.keyringNamespace" -}}
{{ .Values.keyring.namespace | default .Release.Namespace }}
{{- end }}

{{- define "tenantseal.keyringName" -}}
{{ .Values.keyring.name | default (print "tenantseal-keyring-" (include "tenantseal.id" .)) }}
{{- end }}

{{- define "tenantseal.selector" -}}
app.kubernetes.io/name: tenantseal
tenantseal.dev/controller-id: {{ include "tenantseal.id" . | quote }}
{{- end }}

{{/* Takes `root`, and optionally `name`, `namespace` and more `labels`. */}}
{{- define "tenantseal.metadata" -}}
{{- $labels := include "tenantseal.selector" .root | fromYaml }}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .root.Release.Service -}}
metadata:
  name: {{ .name | default (include "tenantseal.name" .root) | quote }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels: {{- merge $labels (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}
