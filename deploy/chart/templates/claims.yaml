{{- /*
The controller never deletes a claim, so the release owns the ConfigMaps, and they go with it. They
have no data: only a controller writes its name into one, so applying these takes nobody's claim.
Helm uninstalls RoleBindings before ConfigMaps, so a pod that is still ending cannot put one back.
*/}}
{{- $watched := include "tenantseal.watched" . | splitList "\n" }}
{{- range append $watched .Release.Namespace | uniq }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tenantseal.metadata" (dict "root" $ "namespace" .) }}
{{- end }}
{{- if .Values.claimUnlabelled }}
{{- range $watched }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tenantseal.metadata" (dict "root" $ "namespace" . "name" "tenantseal.unlabelled") }}
{{- end }}
{{- end }}
