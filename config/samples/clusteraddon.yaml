apiVersion: parrel.dev/v1alpha1
kind: ClusterAddon
metadata:
  name: team-defaults
spec:
  namespace: team-a
  source:
    inline: |
      apiVersion: v1
      kind: LimitRange
      metadata:
        name: defaults
      spec:
        limits:
          - type: Container
            defaultRequest: {cpu: 50m, memory: 64Mi}
      ---
      apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata:
        name: team-a-views
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
      subjects:
        - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-a}
