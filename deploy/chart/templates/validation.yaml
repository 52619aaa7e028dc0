{{- /* Refuses a bad label or annotation: in a pod, and in the pod template of what would make such pods. */}}
{{- if include "xsched.policyVersion" . }}
{{- $annotations := include "xsched.annotations" . | fromYaml }}
{{- $metadata := dict "pods" "object.metadata" "templates" (include "xsched.template" .) }}
{{- range $what, $of := $metadata }}
{{- $name := printf "%s-%s" $.Release.Name $what }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "xsched.labels" $ | nindent 4 }}
spec:
  {{- if eq $what "pods" }}
  failurePolicy: Fail
  matchConstraints: {{- include "xsched.labelledPods" $ | nindent 4 }}
  {{- else }}
  # This sees everybody's, and a fault of ours must not stop them.
  failurePolicy: Ignore
  matchConstraints: {{- include "xsched.controllers" $ | nindent 4 }}
  matchConditions:
    - name: has-a-new-spec
      expression: oldObject == null || object.spec != oldObject.spec
  {{- end }}
  variables:
    - name: label
      expression: {{ printf "%s.?labels[?'xsched/enabled'].orValue('false')" $of | quote }}
    - name: annotations
      expression: {{ printf "variables.label.matches(%s) ? %s.?annotations.orValue({}) : {}" (include "xsched.on" $) $of | quote }}
    - name: nanoseconds
      expression: >-
        {'h': 36e11, 'min': 6e10, 's': 1e9, 'sec': 1e9, 'ms': 1e6, 'msec': 1e6,
        'us': 1e3, 'usec': 1e3, 'µs': 1e3, 'μs': 1e3, 'ns': 1.0}
    - name: units
      expression: >-
        {'%': 1.0, 'b': 1.0, 'bytes': 1.0, 'kb': 1e3, 'mb': 1e6, 'gb': 1e9, 'tb': 1e12
        {{- range $letter, $bytes := dict "k" "1024" "m" "1048576" "g" "1073741824" "t" "1099511627776" }}
        {{- range list "" "i" "ib" }}, '{{ $letter }}{{ . }}': {{ $bytes }}.0{{ end }}
        {{- end }}}
    {{- /* For each size: its text, and its number of bytes or percent, which is negative if it has none. */}}
    {{- range $key, $range := $annotations }}
    {{- if eq $range.kind "size" }}
    {{- $text := printf "variables.%sText" $key }}
    - name: {{ $key }}Text
      expression: >-
        'xsched/{{ $key }}' in variables.annotations
        ? string(variables.annotations['xsched/{{ $key }}']).trim().lowerAscii() : 'none'
    - name: {{ $key }}
      expression: >-
        {{ $text }}.matches('^[+]?([0-9]{1,15}([.][0-9]{0,15})?|[.][0-9]{1,15}) *(%|b|bytes|[kmgt]i?b?)$')
        ? double({{ $text }}.find('[0-9.]+')) * variables.units[{{ $text }}.find('[a-z%]+')] : -1.0
    {{- end }}
    {{- end }}
    - name: unknown
      expression: >-
        variables.annotations.filter(key, key.matches('(?i)^xsched[./]')
        && !key.matches('^xsched/(enabled|{{ keys $annotations | sortAlpha | join "|" }})$'))
  validations:
    - expression: variables.label.matches({{ include "xsched.on" $ }}) || variables.label.matches({{ include "xsched.off" $ }})
      messageExpression: >-
        'the label xsched/enabled is ' + strings.quote(variables.label) + ': give "true" or "false"'
    - expression: size(variables.unknown) == 0
      messageExpression: >-
        'there is no annotation ' + string(variables.unknown[0])
        + ': give one of xsched/{{ keys $annotations | sortAlpha | join ", xsched/" }}'
    {{- range $key, $range := $annotations }}
    {{- $value := printf "variables.annotations['xsched/%s']" $key }}
    {{- $advice := printf "give a whole number from %v to %v" $range.least $range.most }}
    - expression: >-
        !('xsched/{{ $key }}' in variables.annotations)
        {{- if eq $range.kind "duration" }}
        {{- $advice = printf "give a duration from %s, with its unit, such as 20ms" $range.range }}
        || ({{ $value }}.trim().lowerAscii().matches('^[+]?([0-9]{1,15}([.][0-9]{0,15})?|[.][0-9]{1,15}) *(h|min|ns|[muµμ]?s|[mu]?sec)$')
        && [double({{ $value }}.find('[0-9.]+')) * variables.nanoseconds[{{ $value }}.lowerAscii().find('[a-zµμ]+')] / 1e9]
        .all(seconds, seconds >= {{ $range.least }} && seconds <= {{ $range.most }}))
        {{- with $range.mostTimes }}
        {{- $advice = printf "give a time such as 30ms (%s), a multiple of the time alone such as 1.3x (1x to %vx), or off" $range.range . }}
        || {{ $value }}.trim().matches('(?i)^(none|off|[+]?0+([.]0*)?)$')
        || ({{ $value }}.trim().matches('^[+]?[0-9]{1,15}([.][0-9]{0,15})? *[xX×]$')
        && [double({{ $value }}.find('[0-9.]+'))].all(times, times >= 1.0 && times <= {{ . }}.0))
        {{- end }}
        {{- else if eq $range.kind "size" }}
        {{- $advice = "give a size with its unit, such as 4Gi or 500Mi, a part of the device, such as 50%, or none" }}
        || variables.{{ $key }}Text.matches('^(none|off{{ if $range.zero }}|[+]?0+([.]0*)? *%?{{ end }})$')
        || (variables.{{ $key }}Text.endsWith('%') ? variables.{{ $key }} >= 0.01 && variables.{{ $key }} <= 100.0
        : variables.{{ $key }} >= {{ $range.least }} && variables.{{ $key }} <= {{ $range.most }})
        {{- else if eq $range.kind "switch" }}
        {{- $advice = "give true or false" }}
        || {{ $value }}.trim().matches({{ include "xsched.on" $ }}) || {{ $value }}.trim().matches({{ include "xsched.off" $ }})
        {{- else if eq $range.kind "text" }}
        {{- $advice = printf "give one line of %v to %v bytes" $range.least $range.most }}
        || (!{{ $value }}.trim().matches('[[:cntrl:]]')
        && [size(bytes({{ $value }}.trim()))].all(length, length >= {{ $range.least }} && length <= {{ $range.most }}))
        {{- else }}
        || ({{ $value }}.trim().matches('^[+-]?[0-9]{1,9}([.]0)?{{ if $range.percent }}( *%)?{{ end }}$')
        && [int({{ $value }}.find('-?[0-9]+'))].all(number, number >= {{ $range.least }} && number <= {{ $range.most }}))
        {{- end }}
      messageExpression: >-
        'the annotation xsched/{{ $key }} is ' + strings.quote({{ $value }}) + ': {{ $advice }}'
      # For a value that is too long to show.
      message: "the annotation xsched/{{ $key }} is invalid: {{ $advice }}"
    {{- end }}
    {{- /* Only a device can compare bytes with a part of it. */}}
    - expression: >-
        variables.memory <= 0.0 || (variables.memoryText.endsWith('%') == variables.reserveText.endsWith('%')
        ? variables.reserve <= variables.memory : !(variables.reserveText.endsWith('%') && variables.reserve == 100.0))
      message: "the annotation xsched/reserve is over the limit of xsched/memory: lower the one, or raise the other"
---
{{ include "xsched.binding" (dict "root" $ "name" $name "action" "Deny") }}
{{- end }}
{{- end }}
