apiVersion: parrel.dev/v1alpha1
kind: ClusterAddon
metadata:
  name: podinfo
spec:
  namespace: shop
  source:
    chart: {repo: "https://stefanprodan.github.io/podinfo", name: podinfo, version: 6.x}
  values:
    ui:
      message: Welcome to ${DOMAIN}
