{{- define "xsched.selector" -}}
app.kubernetes.io/name: xsched
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Another name, or the DaemonSet and the PodMonitor would take the webhook's pods for theirs. */}}
{{- define "xsched.webhookSelector" -}}
app.kubernetes.io/name: xsched-webhook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "xsched.labels" -}}
{{ include "xsched.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "xsched.image" -}}
{{- $repository := required "set image.repository to where you have pushed the image of deploy/Containerfile" .Values.image.repository }}
{{- if regexMatch "[:@][^/]*$" $repository }}
{{- fail "image.repository ends in a tag or a digest: give that as image.tag" }}
{{- end }}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | toString }}
{{- print $repository (ternary "@" ":" (hasPrefix "sha256:" $tag)) $tag }}
{{- end }}

{{/* GKE's nodes run no code from /var/lib. */}}
{{- define "xsched.files" -}}
{{ .Values.node.files | default (ternary "/home/kubernetes/bin/xsched" "/var/lib/xsched" (contains "-gke" .Capabilities.KubeVersion.Version)) }}
{{- end }}

{{/* The API version of MutatingAdmissionPolicy, or nothing if the webhook is to admit pods. */}}
{{- define "xsched.policyVersion" -}}
{{- $way := .Values.admission | default "auto" }}
{{- $beta := "admissionregistration.k8s.io/v1beta1" }}
{{- $kubernetes := .Capabilities.KubeVersion.Version }}
{{- if eq $way "webhook" }}
{{- else if semverCompare ">=1.36.0-0" $kubernetes }}admissionregistration.k8s.io/v1
{{- else if semverCompare "<1.34.0-0" $kubernetes }}
{{- if eq $way "policies" }}{{ fail (printf "Kubernetes %s has no MutatingAdmissionPolicy: set admission to auto or webhook" $kubernetes) }}{{ end }}
{{- else if or (eq $way "policies") (.Capabilities.APIVersions.Has (print $beta "/MutatingAdmissionPolicy")) }}{{ $beta }}
{{- end }}
{{- end }}

{{/* The API server itself passes over pods without the label, before any expression of ours runs. */}}
{{- define "xsched.labelledPods" -}}
namespaceSelector: {{ toJson .Values.namespaceSelector }}
objectSelector:
  matchExpressions:
    - {key: xsched/enabled, operator: Exists}
resourceRules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
{{- end }}

{{- define "xsched.pods" -}}
namespaceSelector: {{ toJson .Values.namespaceSelector }}
resourceRules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
{{- end }}

{{/* What makes pods from a template. No selector can look into that, so this matches everybody's. */}}
{{- define "xsched.controllers" -}}
namespaceSelector: {{ toJson .Values.namespaceSelector }}
resourceRules:
  - apiGroups: [apps, batch]
    apiVersions: [v1]
    resources: [deployments, statefulsets, daemonsets, jobs, cronjobs]
    operations: [CREATE, UPDATE]
{{- end }}

{{/* The metadata of the pods that one of those makes. */}}
{{- define "xsched.template" -}}
(has(object.spec.jobTemplate) ? object.spec.jobTemplate : object).spec.template.?metadata.orValue({})
{{- end }}

{{/* Whether `container` has a read-only volume above one of our mounts, which could then not be made. */}}
{{- define "xsched.isBlocked" -}}
container.?volumeMounts.orValue([]).exists(mount, mount.mountPath.matches('^/(etc|var|var/lib|(var/)?run(/xsched)?)/?$')
{{- " " }}&& (mount.?readOnly.orValue(false) || object.spec.?volumes.orValue([]).exists(volume, volume.name == mount.name
{{- " " }}&& (has(volume.secret) || has(volume.configMap) || has(volume.projected) || has(volume.downwardAPI) || has(volume.image)
{{- range list "persistentVolumeClaim" "csi" "nfs" }} || volume.?{{ . }}.?readOnly.orValue(false){{ end }}))))
{{- end }}

{{/* The values of the label and of a switch, as patterns. */}}
{{- define "xsched.on" }}'(?i)^(true|yes|on|1)$'{{ end }}
{{- define "xsched.off" }}'(?i)^(false|no|off|0)$'{{ end }}

{{/* The annotations, with the least and the most that the library takes: for a duration in seconds, for text and sizes in bytes.
A duration with `mostTimes` may also be a multiple of the time alone, or off. */}}
{{- define "xsched.annotations" -}}
priority: {kind: number, least: -256, most: 255}
share: {kind: number, least: 0, most: 100, percent: true}
cap: {kind: number, least: 1, most: 100, percent: true}
memory: {kind: size, least: "0.5", most: "70368744177664.0"}
reserve: {kind: size, least: "0.0", most: "70368744177664.0", zero: true}
swap: {kind: switch}
deadline: {kind: duration, least: "0.000001", most: "86400.0", range: 1us to 24h}
latency: {kind: duration, least: "0.0001", most: "60.0", range: 100us to 60s, mostTimes: 100}
name: {kind: text, least: 1, most: 192}
{{- end }}

{{/* Takes the name of a validating policy, and what a failed validation does. */}}
{{- define "xsched.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "xsched.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [{{ .action }}]
{{- end }}
