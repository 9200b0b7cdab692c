apiVersion: parrel.dev/v1alpha1
kind: ClusterAddon
metadata:
  name: redis
spec:
  namespace: shop
  source:
    chart: {repo: "https://charts.bitnami.com/bitnami", name: redis}
  values:
    architecture: standalone
