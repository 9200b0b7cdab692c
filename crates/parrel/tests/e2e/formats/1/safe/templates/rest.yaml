{{ $name := .Release.Name }}
{{ $ca := genCAWithKey "ca" 36500 (genPrivateKey "ecdsa") }}
{{ $leaf := genSignedCertWithKey $name nil nil 36500 $ca (genPrivateKey "ecdsa") }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}-tls}
data: {ca.crt: {{ b64enc $ca.Cert }}, tls.crt: {{ b64enc $leaf.Cert }}, tls.key: {{ b64enc $leaf.Key }} }
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}-hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
stringData: {key: {{ randAlphaNum 24 | quote }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade,pre-delete", helm.sh/hook-delete-policy: hook-succeeded}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: app, image: hook}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ $name }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      annotations:
        checksum: {{ include "safe/templates/secrets.yaml" . | sha256sum | quote }}
        rollme: {{ randAlphaNum 5 | quote }}
    spec: {containers: [{name: app, image: "safe:{{ .Values.version }}"}]}
