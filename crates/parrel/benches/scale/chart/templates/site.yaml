{{- $name := .Release.Name }}
{{- $labels := include "site.labels" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
data:
  greeting: {{ quote .Values.greeting }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if .Values.headless }}
  clusterIP: None
  {{- end }}
  ports:
    - {name: web, port: {{ .Values.port }}, targetPort: web}
  selector: {{- $labels | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: site
          image: {{ quote .Values.image }}
          envFrom:
            - configMapRef: {name: {{ $name }}}
          ports:
            - {name: web, containerPort: 8000}
          resources: {{- toYaml .Values.resources | nindent 12 }}
