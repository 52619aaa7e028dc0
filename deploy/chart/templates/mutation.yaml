{{- /*
Gives a pod that opts in its mounts and its settings. A second pass changes nothing.

The library is named in /etc/ld.so.preload and not in LD_PRELOAD. Admission cannot see an LD_PRELOAD that
comes from the image or from envFrom, so it would replace it. And musl, which cannot load the library,
ignores the file but not the variable.

That file puts the library into every program, and some cannot start with it, such as those of an image that
lacks libdl.so.2. So it is kept from containers that have no use for it.
*/}}
{{- $version := include "xsched.policyVersion" . }}
{{- if $version }}
{{- $files := include "xsched.files" . }}
{{- $mounts := list
  (dict "name" "xsched-files" "from" $files "type" "Directory" "to" "/var/lib/xsched" "readOnly" true)
  (dict "name" "xsched-preload" "from" (print $files "/ld.so.preload") "type" "File" "to" "/etc/ld.so.preload" "readOnly" true
    "if" "container.name in variables.scheduled")
  (dict "name" "xsched-domain" "from" (print .Values.node.state "/domain") "type" "Directory" "to" "/run/xsched/domain" "readOnly" false) }}
{{- /* Each takes the place of the container's own entry of that name; of several, the last counts. */}}
{{- $settings := dict "XSCHED_DOMAIN" (dict "if" "true" "value" "'/run/xsched/domain'") }}
{{- /* The kubelet would take the $(...) in a name for a variable. */}}
{{- range $key, $_ := include "xsched.annotations" . | fromYaml }}
{{- $_ := set $settings (print "XSCHED_" (upper $key)) (dict
  "if" (printf "'xsched/%s' in variables.annotations" $key)
  "value" (printf "string(variables.annotations['xsched/%s']).trim().replace('$', '$$')" $key)) }}
{{- end }}
{{- $hasVariable := "container.?env.orValue([]).exists(own, own.name == '%s' && %s)" }}
{{- $disableIs := printf $hasVariable "XSCHED_DISABLE" "own.?value.orValue('').trim().matches(%s)" }}
{{- $kinds := dict
  "every" "true"
  "blocked" (include "xsched.isBlocked" .)
  "withDevice" "container.?resources.?limits.orValue({}).exists(name, name.contains('/') && string(container.resources.limits[name]) != '0') || size(container.?resources.?claims.orValue([])) > 0"
  "disabled" (printf $disableIs (include "xsched.on" .))
  "chosen" (printf "%s || %s" (printf $disableIs (include "xsched.off" .))
    (printf $hasVariable "NVIDIA_VISIBLE_DEVICES" "(has(own.valueFrom) || !(own.?value.orValue('') in ['', 'void', 'none']))")) }}
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # For containers that a webhook adds later.
  reinvocationPolicy: IfNeeded
  matchConstraints: {{- include "xsched.labelledPods" . | nindent 4 }}
  matchConditions:
    - name: is-enabled
      expression: object.metadata.labels['xsched/enabled'].matches({{ include "xsched.on" . }})
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    {{- /* Each of these holds names of containers. */}}
    {{- range $name, $test := $kinds }}
    - name: {{ $name }}
      expression: >-
        object.spec.?initContainers.orValue([]).map(container, {{ $test }}, container.name)
        + object.spec.containers.map(container, {{ $test }}, container.name)
    {{- end }}
    - name: scheduled
      expression: >-
        (size(variables.withDevice) == 0 ? variables.every : variables.withDevice + variables.chosen)
        .filter(name, !(name in variables.disabled))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.volumes) ? [] : [JSONPatch{op: 'add', path: '/spec/volumes', value: []}])
          {{- range $mounts }}
          + (object.spec.?volumes.orValue([]).exists(own, own.name == '{{ .name }}') ? [] : [
          JSONPatch{op: 'add', path: '/spec/volumes/-', value: Object.spec.volumes{name: '{{ .name }}',
          hostPath: Object.spec.volumes.hostPath{path: {{ toJson .from }}, type: '{{ .type }}'}}}])
          {{- end }}
    {{- range $list := list "initContainers" "containers" }}
    {{- /* It takes a condition and a patch, which may use `container` and $path. */}}
    {{- $each := printf "object.spec.?%s.orValue([]).transformList(index, container," $list }}
    {{- $path := printf "path: '/spec/%s/' + string(index) +" $list }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          {{ $each }} !has(container.volumeMounts), JSONPatch{op: 'add', {{ $path }} '/volumeMounts', value: []})
          {{- range $mounts }}
          + {{ $each }} {{ .if | default "true" }} && !(container.name in variables.blocked)
          && !container.?volumeMounts.orValue([]).exists(own, own.mountPath == '{{ .to }}'),
          JSONPatch{op: 'add', {{ $path }} '/volumeMounts/-', value:
          Object.spec.{{ $list }}.volumeMounts{name: '{{ .name }}', mountPath: '{{ .to }}', readOnly: {{ .readOnly }}}})
          {{- end }}
          + {{ $each }} !has(container.env), JSONPatch{op: 'add', {{ $path }} '/env', value: []})
          {{- range $name, $setting := $settings }}
          {{- $entry := printf "value: {'name': '%s', 'value': %s}" $name $setting.value }}
          {{- $places := printf "container.?env.orValue([]).transformList(place, own, own.name == '%s', place)" $name }}
          + {{ $each }} {{ $setting.if }}, size({{ $places }}) == 0
          ? JSONPatch{op: 'add', {{ $path }} '/env/-', {{ $entry }}}
          : JSONPatch{op: 'replace', {{ $path }} '/env/' + string({{ $places }}.max()), {{ $entry }}})
          {{- end }}
          {{- /* A pod has no uid yet, and a controller's has no name, so the kubelet fills them in. */}}
          + {{ $each }} !container.?env.orValue([]).exists(own, own.name == 'XSCHED_JOB'),
          JSONPatch{op: 'add', {{ $path }} '/env/-', value:
          {'name': dyn('XSCHED_JOB'), 'valueFrom': dyn({'fieldRef': {'fieldPath': 'metadata.uid'}})}})
          {{- $isNameless := "!('xsched/name' in variables.annotations) && !container.?env.orValue([]).exists(own, own.name == 'XSCHED_NAME')" }}
          + {{ $each }} {{ $isNameless }}, JSONPatch{op: 'add', {{ $path }} '/env/-', value:
          {'name': dyn('POD_FOR_XSCHED'), 'valueFrom': dyn({'fieldRef': {'fieldPath': 'metadata.name'}})}})
          + {{ $each }} {{ $isNameless }}, JSONPatch{op: 'add', {{ $path }} '/env/-', value:
          {'name': 'XSCHED_NAME', 'value': request.namespace + '/$(POD_FOR_XSCHED)/' + container.name}})
    {{- end }}
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "xsched.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}
{{- end }}
