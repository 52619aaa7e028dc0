{{- /* Warns of what would have no effect. It refuses nothing and changes nothing. */}}
{{- $name := printf "%s-advice" .Release.Name }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector: {{ toJson .Values.namespaceSelector }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  variables:
    - name: keys
      expression: {{ printf "%s.map(key, 'xsched/' + key)" (include "xsched.annotations" . | fromYaml | keys | sortAlpha | toJson) | quote }}
    - name: label
      expression: object.metadata.?labels[?'xsched/enabled'].orValue('')
    - name: annotated
      expression: variables.keys.filter(key, key in object.metadata.?annotations.orValue({}))
    - name: misplaced
      expression: variables.keys.filter(key, key in object.metadata.?labels.orValue({}) && !(key in variables.annotated))
  validations:
    - expression: oldObject != null || variables.label != '' || size(variables.annotated) == 0
      messageExpression: >-
        string(variables.annotated[0]) + ' has no effect without the label xsched/enabled: "true"'
    - expression: oldObject != null || size(variables.misplaced) == 0
      messageExpression: >-
        string(variables.misplaced[0]) + ' has no effect as a label: make it an annotation'
    - expression: >-
        oldObject != null || !variables.label.matches({{ include "xsched.on" . }})
        || !object.spec.containers.exists(container, container.?volumeMounts.orValue([])
        .exists(mount, mount.mountPath == '/etc/ld.so.preload' && mount.name != 'xsched-preload'))
      message: >-
        a container that mounts its own /etc/ld.so.preload is scheduled only if that file, or its
        LD_PRELOAD, names /var/lib/xsched/lib/libxsched.so
    - expression: >-
        oldObject == null || (variables.label == oldObject.metadata.?labels[?'xsched/enabled'].orValue('')
        && variables.keys.all(key, object.metadata.?annotations[?key].orValue('') == oldObject.metadata.?annotations[?key].orValue('')))
      message: >-
        xsched's label and annotations count only when a pod is created: create it again, or use `xsched set`
---
{{ include "xsched.binding" (dict "root" . "name" $name "action" "Warn") }}
