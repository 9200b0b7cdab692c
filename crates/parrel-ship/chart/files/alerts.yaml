groups:
  - name: "JOB"
    rules:
      - alert: ParrelHasNoLeader
        expr: absent(parrel_leader{job="JOB"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of JOB is working, so nothing is installed or repaired.
      - alert: ParrelResourceStalled
        expr: sum by (kind) (parrel_resources{job="JOB", phase="Stalled"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} resources wait for a person. `parrel status -A` says why."
      - alert: ParrelSourceFailing
        expr: max by (kind, resource_namespace, name) (parrel_source_failing{job="JOB"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The source of {{ $labels.kind }} {{ $labels.name }} cannot be read, so no change reaches it."
      - alert: ParrelResourceNotReady
        expr: sum by (kind) (parrel_resources{job="JOB", phase=~"Reconciling|Uninstalling"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Some {{ $labels.kind }} resource has been unready for half an hour."
      - alert: ParrelKeepsRepairing
        expr: sum by (kind) (increase(parrel_repairs_total{job="JOB"}[15m])) > 10
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps changing the objects of {{ $labels.kind }} resources. Their Events name it."
      - alert: ParrelRequestsFail
        expr: >-
          sum(rate(parrel_api_requests_total{job="JOB", code=~"0|429|5.."}[10m]))
          / sum(rate(parrel_api_requests_total{job="JOB"}[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server fails or refuses over a fifth of the requests of JOB.
      - alert: ParrelQueueIsLong
        expr: max(parrel_queued{job="JOB"}) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: JOB is not keeping up. Consider shards.
