{{- /* An upgrade with --reuse-values lacks the values that are new. */}}
{{- $monitoring := .Values.monitoring | default dict }}
{{- $labels := merge (include "xsched.labels" . | fromYaml) ($monitoring.labels | default dict) }}
{{- if $monitoring.alerts }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  xsched.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
