apiVersion: parrel.dev/v1alpha1
kind: ClusterAddon
metadata:
  name: apps
spec:
  dependsOn:
    - name: infrastructure
  substituteFrom:
    - {kind: ConfigMap, name: settings, namespace: parrel-system}
  source:
    git:
      url: https://example.com/team/fleet.git
      path: apps/production
    secretRef: {name: root-git, namespace: parrel-system}
