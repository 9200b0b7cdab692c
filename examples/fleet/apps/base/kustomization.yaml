resources:
  - podinfo.yaml
