{{- /* The value is missing after `helm upgrade --reuse-values` from a chart that did not have it. */}}
{{- if dig "priorityQuota" true .Values.AsMap }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .Release.Name }}-critical-pods
  namespace: {{ .Release.Namespace }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
{{- end }}
