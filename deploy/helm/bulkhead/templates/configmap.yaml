{{- $_ := required "set s3.url in settings" (get .Values.settings "s3.url") }}
{{- range list "api.listen" "cluster.address" "cluster.node" "database.url" "pool.base" }}
  {{- if hasKey $.Values.settings . }}
    {{- fail (printf "%s cannot be in settings; the pod, the Secret or pools gives it" .) }}
  {{- end }}
{{- end }}
{{- $service := printf "%s.%s" .Release.Name .Release.Namespace }}
{{- $names := list (get .Values.settings "api.names") $service (printf "%s.svc" $service) }}
{{- $settings := dict "api.names" (compact $names | join ", ") "pool.base" .Values.pools.base }}
{{- $pools := list }}
{{- range .Values.pools.more }}
  {{- $arguments := list .template (toString .size) }}
  {{- range $option, $value := omit . "template" "size" }}
    {{- $arguments = append $arguments (printf "--%s=%v" $option $value) }}
  {{- end }}
  {{- $pools = append $pools $arguments }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
data:
  bulkhead.conf: |
    {{- range $key := concat (keys $settings) (keys .Values.settings) | uniq | sortAlpha }}
    {{ $key }} = {{ include "bulkhead.value" (get (ternary $settings $.Values.settings (hasKey $settings $key)) $key) }}
    {{- end }}
  pools.json: {{ toJson $pools | quote }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
