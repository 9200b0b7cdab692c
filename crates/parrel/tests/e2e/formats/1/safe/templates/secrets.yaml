{{ $name := .Release.Name }}
{{ $old := (lookup "v1" "Secret" .Release.Namespace (print $name "-users")).data | default dict }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}-users}
data:
{{- range .Values.users }}
  {{ . }}: {{ get $old . | default (randAlphaNum 16 | b64enc) }}
{{- end }}
---
{{ $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}-blind}
stringData:
  password: {{ quote $password }}
  htpasswd: {{ htpasswd "app" $password | quote }}
  token: {{ randAlphaNum 12 | sha256sum | quote }}
