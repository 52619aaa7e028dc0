{{- /*
Has `xsched webhook` do what mutation.yaml, validation.yaml and advice.yaml do, where there are no such policies.

While it is down, only a pod that opts in is refused. The API server sends it nothing that does not mention xsched,
so other pods, and the chart's own, do not even wait. It has no rights in the cluster.

All that needs the certificate is in this file, since each rendering of one makes another.
*/}}
{{- if not (include "xsched.policyVersion" .) }}
{{- $webhook := .Values.webhook | default dict }}
{{- $_ := required "the webhook's values are missing: upgrade with --reset-then-reuse-values" $webhook.port }}
{{- if and $webhook.hostNetwork (eq (int $webhook.port) 10250) }}
{{- fail "the kubelet has port 10250 of the node: give webhook.hostNetwork another webhook.port" }}
{{- end }}
{{- if ne (empty $webhook.secretName) (empty $webhook.ca) }}
{{- fail "give webhook.secretName and webhook.ca together" }}
{{- end }}
{{- $name := print .Release.Name "-webhook" }}
{{- $ca := $webhook.ca | default "" | b64enc }}
{{- if not $ca }}
{{- $certificate := include "xsched.certificate" . | fromJson }}
{{- $ca = required (printf "the Secret %s has no ca.crt: delete it, or set webhook.secretName and webhook.ca" $name) (get $certificate "ca.crt") }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{ toJson $certificate }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
spec:
  selector: {{- include "xsched.webhookSelector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ $webhook.port }}, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
spec:
  replicas: {{ $webhook.replicas }}
  {{- if $webhook.hostNetwork }}
  # A new pod may need the port of an old one.
  strategy: {rollingUpdate: {maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels: {{- include "xsched.webhookSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "xsched.webhookSelector" . | nindent 8 }}
      annotations:
        # New pods get a new Secret sooner than the kubelet would bring it to these.
        checksum/ca: {{ sha256sum $ca | quote }}
    spec:
      hostNetwork: {{ $webhook.hostNetwork | default false }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # As process 1 it gets no SIGTERM. So it answers for this long, while the Service stops leading to it.
      terminationGracePeriodSeconds: 10
      priorityClassName: {{ $webhook.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson $webhook.nodeSelector }}
      tolerations: {{ toJson $webhook.tolerations }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "xsched.webhookSelector" . | nindent 20 }}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: {{ include "xsched.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - xsched
            - webhook
            - --address=$(POD_IP)
            - --port={{ $webhook.port }}
            - --certificate=/tls/tls.crt
            - --key=/tls/tls.key
            - {{ print "--node-files=" (include "xsched.files" .) | quote }}
            - {{ print "--node-state=" .Values.node.state | quote }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: https, containerPort: {{ $webhook.port }}}
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /ready, port: https}
          resources: {{ toJson $webhook.resources }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ $webhook.secretName | default $name | quote }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "xsched.webhookSelector" . | nindent 6 }}
{{- $common := dict "root" . "ca" $ca }}
{{- $labelled := dict "needed" true "match" (include "xsched.labelledPods" .)
  "condition" (printf "!object.metadata.labels['xsched/enabled'].matches(%s)" (include "xsched.off" .)) }}
{{- $pods := dict "needed" false "match" (include "xsched.pods" .)
  "condition" (include "xsched.isMentioned" (list "object" "oldObject")) }}
{{- $job := "(has(object.spec.jobTemplate) ? object.spec.jobTemplate : object)" }}
{{- $controllers := dict "needed" false "match" (include "xsched.controllers" .)
  "condition" (include "xsched.isMentioned" (list "object" $job (print $job ".spec.template"))) }}
{{- /* The webhook cannot read a namespace's Pod Security level, so a selector does that. */}}
{{- $strict := deepCopy (.Values.namespaceSelector | default dict) }}
{{- $_ := set $strict "matchExpressions" (append ($strict.matchExpressions | default list)
  (dict "key" "pod-security.kubernetes.io/enforce" "operator" "In" "values" (list "baseline" "restricted"))) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
webhooks:
{{ include "xsched.webhook" (merge (dict "name" "mutation" "path" "/mutation") $common $labelled) }}
  # For containers that another webhook adds later.
  reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
webhooks:
{{ include "xsched.webhook" (merge (dict "name" "pods" "path" "/validation") $common $labelled) }}
{{ include "xsched.webhook" (merge (dict "name" "templates" "path" "/validation") $common $controllers) }}
{{ include "xsched.webhook" (merge (dict "name" "advice" "path" "/advice") $common $pods) }}
{{ include "xsched.webhook" (merge (dict "name" "template-advice" "path" "/advice") $common $controllers) }}
{{ include "xsched.webhook" (merge (dict "name" "pod-security" "path" "/pod-security" "namespaces" $strict) $common $controllers) }}
{{- end }}
