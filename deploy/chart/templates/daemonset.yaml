{{- $image := include "xsched.image" . }}
{{- $policy := .Values.policy | default "" | trim }}
{{- $policies := "priority, HPF, HHPF, CHPF, UP, share, PUP, SPUP, deadline, KEDF, LAX, AWF, fair, CFS, MLFQ" }}
{{- if and $policy (not (has (lower $policy) (splitList ", " (lower $policies)))) }}
{{- fail (printf "there is no policy %q: give one of %s" $policy $policies) }}
{{- end }}
{{- $address := .Values.metrics.address | default "0.0.0.0" | trimAll " []" }}
{{- $listen := printf (ternary "[%s]:%v" "%s:%v" (contains ":" $address)) $address .Values.metrics.port }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "xsched.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "xsched.labels" . | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: metrics
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.metrics.port | quote }}
    spec:
      # Series are labelled with the node's pids.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: set-up
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - sh
            - -ec
            - |
              for found in /state/* /state/.[!.]*; do
                if [ -k /state ] || { [ -e "$found" ] && [ "$found" != /state/domain ]; }; then
                  echo "node.state names a directory that has other uses: give a new one" >&2
                  exit 1
                fi
              done
              chmod 750 /state
              xsched domain create --group 0 --containers
              xsched policy "$0"
              set-up-node /files
            - {{ $policy | default "--reset" | quote }}
          env:
            - {name: XSCHED_DOMAIN, value: /state/domain}
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /files}
            - {name: state, mountPath: /state}
      containers:
        - name: metrics
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [xsched, serve, --listen, {{ quote $listen }}]
          env:
            - {name: XSCHED_DOMAIN, value: /state/domain}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 65534
            # The group that may enter /state.
            runAsGroup: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state, readOnly: true}
      volumes:
        - name: files
          hostPath: {path: {{ include "xsched.files" . | quote }}, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: {{ quote .Values.node.state }}, type: DirectoryOrCreate}
