apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: parrel-system
data:
  ENVIRONMENT: production
  DOMAIN: production.example.com
