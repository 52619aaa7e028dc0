{{/* The Secret's data, with `ca.crt`. One that is in the cluster is kept, so that an upgrade interrupts nothing. */}}
{{- define "xsched.certificate" -}}
{{- $name := print .Release.Name "-webhook" }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if $kept }}
{{- toJson $kept }}
{{- else }}
{{- $days := 36500 }}
{{- $ca := genCA "xsched" $days }}
{{- $own := genSignedCert "xsched-webhook" nil (list (printf "%s.%s.svc" $name .Release.Namespace)) $days $ca }}
{{- toJson (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key)) }}
{{- end }}
{{- end }}

{{/*
One webhook. Takes `root`, `ca`, `name` and `path`, and `match` in the form of a policy's constraints.
The API server calls it only if `condition` holds, which must do without what CEL has gained since Kubernetes 1.27.
One that is not `needed` is passed over when it does not answer soon.
*/}}
{{- define "xsched.webhook" -}}
{{- $match := fromYaml .match -}}
- name: {{ .name }}.admission.xsched
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ ternary "Fail" "Ignore" .needed }}
  timeoutSeconds: {{ ternary 10 5 .needed }}
  clientConfig:
    caBundle: {{ .ca }}
    service:
      name: {{ .root.Release.Name }}-webhook
      namespace: {{ .root.Release.Namespace }}
      port: {{ .root.Values.webhook.port }}
      path: {{ .path }}
  rules: {{ toJson $match.resourceRules }}
  namespaceSelector: {{ toJson (.namespaces | default $match.namespaceSelector | default dict) }}
  objectSelector: {{ toJson ($match.objectSelector | default dict) }}
  matchConditions:
    - name: concerns-xsched
      expression: {{ quote .condition }}
{{- end }}

{{/* Whether a label or an annotation begins with xsched, in one of the objects that it takes. */}}
{{- define "xsched.isMentioned" -}}
[{{ join ", " . }}].exists(it, it != null && has(it.metadata) && (
{{- range $index, $map := list "labels" "annotations" }}
{{- if $index }} || {{ end }}has(it.metadata.{{ $map }}) && it.metadata.{{ $map }}.exists(key, key.matches('(?i)^xsched'))
{{- end }}))
{{- end }}
