{{- $name := include "tenantseal.name" . }}
{{- $selector := include "tenantseal.selector" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
{{ include "tenantseal.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge dict $selector (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- /* No runAsUser or fsGroup: OpenShift assigns them, and rejects fixed ones. */}}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- if .Values.userNamespace }}
      hostUsers: false
      {{- end }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "volumes" "initContainers" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: controller
          image: {{ toJson .Values.image }}
          args:
            - --controller-id={{ include "tenantseal.id" . }}
            - --watch-namespaces-from={{ $name }}.namespaces
            - --keyring={{ include "tenantseal.keyringNamespace" . }}/{{ include "tenantseal.keyringName" . }}
            {{- if eq .Values.keyring.access "read" }}
            - --keyring-access=read
            {{- end }}
            {{- if .Values.claimUnlabelled }}
            - --claim-unlabelled
            {{- end }}
            {{- if .Values.keyring.importKeys }}
            - --import-keys
            {{- end }}
            {{- with include "tenantseal.joinFrom" . }}
            - --join-from={{ . }}
            - --join-namespaces={{ $.Values.join.namespaces | uniq | sortAlpha | join "," }}
            {{- with $.Values.join.scopes }}
            - --join-scopes={{ join "," . }}
            {{- end }}
            {{- end }}
            {{- with .Values.copyFrom }}
            - --copy-from={{ . | uniq | sortAlpha | join "," }}
            {{- end }}
            {{- if include "tenantseal.backupPlaces" . }}
            - --backup-to={{ .Values.backup.to | uniq | sortAlpha | join "," }}
            {{- with .Values.backup.in }}
            - --backup-in={{ . | uniq | sortAlpha | join "," }}
            {{- end }}
            {{- end }}
            {{- with .Values.keyring.identityFile }}
            - {{ print "--keyring-identity=" . | toJson }}
            {{- end }}
            {{- if .Values.keyring.unwrap }}
            - --keyring-unwrap
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{ .Values.resources | default dict | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with .Values.volumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
        {{- range .Values.sidecars }}
        - {{ toJson . }}
        {{- end }}
