resources:
  - ../base
patches:
  - target: {kind: ClusterAddon, name: podinfo}
    patch: |
      - {op: add, path: /spec/values/replicaCount, value: 3}
