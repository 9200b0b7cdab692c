apiVersion: parrel.dev/v1alpha1
kind: ClusterAddon
metadata:
  name: infrastructure
spec:
  source:
    git:
      url: https://example.com/team/fleet.git
      path: infrastructure
    secretRef: {name: root-git, namespace: parrel-system}
