apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: parrel-system
data:
  ENVIRONMENT: staging
  DOMAIN: staging.example.com
