apiVersion: podinfo.podinfo.com/v1alpha1
kind: MyAppResource
metadata:
  name: hello
spec:
  replicaCount: 2
  image:
    repository: ghcr.io/stefanprodan/podinfo
    tag: 6.14.0
  ui:
    color: "#1f6f8b"
    message: Installed by Parrel
  resources:
    cpuRequest: 50m
    memoryLimit: 128Mi
  redis:
    enabled: true
