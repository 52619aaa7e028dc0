{{- /*
Warns of what would have no effect. It refuses nothing and changes nothing. A warning about a controller's pod
would reach only the controller, so its template is looked at too.
*/}}
{{- if include "xsched.policyVersion" . }}
{{- $policies := dict "advice" "object.metadata" "template-advice" (include "xsched.template" .) }}
{{- range $what, $of := $policies }}
{{- $name := printf "%s-%s" $.Release.Name $what }}
{{- $isPod := eq $what "advice" }}
{{- $tooLate := ternary "oldObject != null || " "" $isPod }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "xsched.labels" $ | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- if $isPod }}
    {{- include "xsched.pods" $ | nindent 4 }}
    {{- else }}
    {{- include "xsched.controllers" $ | nindent 4 }}
    {{- end }}
  variables:
    - name: keys
      expression: {{ printf "%s.map(key, 'xsched/' + key)" (include "xsched.annotations" $ | fromYaml | keys | sortAlpha | toJson) | quote }}
    - name: labels
      expression: {{ printf "%s.?labels.orValue({})" $of | quote }}
    - name: annotations
      expression: {{ printf "%s.?annotations.orValue({})" $of | quote }}
    - name: label
      expression: variables.labels[?'xsched/enabled'].orValue('')
    - name: annotated
      expression: variables.keys.filter(key, key in variables.annotations)
    - name: misplaced
      expression: variables.keys.filter(key, key in variables.labels && !(key in variables.annotated))
    - name: misspelled
      expression: >-
        variables.labels.filter(key, key.matches('(?i)^xsched($|[./]|[-_]enable)')
        && !(key in variables.keys || key == 'xsched/enabled'))
    {{- if not $isPod }}
    - name: outside
      expression: >-
        (['xsched/enabled'] + variables.keys).filter(key, !(key in variables.labels || key in variables.annotations)
        && [object.metadata, object.spec.?jobTemplate.?metadata.orValue({})]
        .exists(outer, key in outer.?labels.orValue({}) || key in outer.?annotations.orValue({})))
    {{- end }}
  validations:
    - expression: {{ $tooLate }}variables.label != '' || !('xsched/enabled' in variables.annotations)
      message: "xsched/enabled has no effect as an annotation: make it a label"
    - expression: {{ $tooLate }}variables.label != '' || size(variables.misspelled) == 0
      messageExpression: >-
        'there is no label ' + string(variables.misspelled[0]) + ': give xsched/enabled'
    - expression: {{ $tooLate }}variables.label != '' || size(variables.annotated) == 0
      messageExpression: >-
        string(variables.annotated[0]) + ' has no effect without the label xsched/enabled: "true"'
    - expression: {{ $tooLate }}size(variables.misplaced) == 0
      messageExpression: >-
        string(variables.misplaced[0]) + ' has no effect as a label: make it an annotation'
    {{- if $isPod }}
    - expression: >-
        oldObject != null || !variables.label.matches({{ include "xsched.on" $ }})
        || !object.spec.containers.exists(container, container.?volumeMounts.orValue([])
        .exists(mount, mount.mountPath == '/etc/ld.so.preload' && mount.name != 'xsched-preload'))
      message: >-
        a container that mounts its own /etc/ld.so.preload is scheduled only if that file, or its
        LD_PRELOAD, names /var/lib/xsched/lib/libxsched.so
    - expression: >-
        oldObject != null || !variables.label.matches({{ include "xsched.on" $ }})
        || !(object.spec.?initContainers.orValue([]).exists(container, {{ include "xsched.isBlocked" $ }})
        || object.spec.containers.exists(container, {{ include "xsched.isBlocked" $ }}))
      message: >-
        a container with a read-only volume at /etc, /run, /var/run, /var/lib or above cannot take
        xsched's mounts, and is not scheduled
    - expression: >-
        oldObject == null || (variables.label == oldObject.metadata.?labels[?'xsched/enabled'].orValue('')
        && variables.keys.all(key, variables.annotations[?key].orValue('') == oldObject.metadata.?annotations[?key].orValue('')))
      message: >-
        xsched's label and annotations count only when a pod is created: create it again, or use `xsched set`
    {{- else }}
    - expression: >-
        !variables.label.matches({{ include "xsched.on" $ }}) || !has(namespaceObject.metadata.labels)
        || namespaceObject.metadata.labels[?'pod-security.kubernetes.io/enforce'].orValue('privileged') == 'privileged'
      message: >-
        its pods will be refused: xsched/enabled adds hostPath volumes, which need a namespace whose
        Pod Security level is privileged
    - expression: size(variables.outside) == 0
      messageExpression: >-
        string(variables.outside[0]) + ' has no effect on the ' + request.kind.kind
        + ' itself: move it to the metadata of its pod template'
    {{- end }}
---
{{ include "xsched.binding" (dict "root" $ "name" $name "action" "Warn") }}
{{- end }}
{{- end }}
