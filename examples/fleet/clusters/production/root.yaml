# The root declares itself, so that it too is changed by commits.
apiVersion: parrel.dev/v1alpha1
kind: ClusterAddon
metadata:
  name: root
spec:
  source:
    git:
      url: https://example.com/team/fleet.git
      path: clusters/production
    secretRef: {name: root-git, namespace: parrel-system}
