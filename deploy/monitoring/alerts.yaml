# For a scrape job named `towline`. See docs/deploy.md.
groups:
  - name: towline
    rules:
      - alert: TowlineDown
        expr: absent(towline_ready{job="towline"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready.

      - alert: TowlineReplicaDown
        expr: up{job="towline"} == 0 or towline_ready{job="towline"} == 0
        # Longer than a replica may take to drain.
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is unreachable or not ready."

      - alert: TowlineDependencyDown
        expr: min by (name) (towline_dependency_up{job="towline"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A replica cannot reach its {{ $labels.name }}."

      # Status 503 is left out: it is also the answer when an owner's laptop is asleep.
      - alert: TowlineErrors
        expr: |
          sum(rate(towline_requests_total{job="towline", code=~"5..", code!="503"}[5m]))
            / sum(rate(towline_requests_total{job="towline"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests fail.

      - alert: TowlineNearlyFull
        expr: sum(towline_sandboxes{job="towline"}) / sum(towline_max_sandboxes{job="towline"}) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 85% of the room for sandboxes is in use. Add replicas.

      - alert: TowlineSnapshotsFailing
        expr: increase(towline_snapshots_total{job="towline", outcome="failed"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store snapshots, so recent work is only on its volume."

      - alert: TowlineWorkLost
        expr: sum(increase(towline_rollbacks_total{job="towline"}[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A session went back to its last snapshot, because its replica did not return.

      - alert: TowlineLeaseLapsed
        expr: increase(towline_lease_lapses_total{job="towline"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not renew its lease, and stopped its sandboxes."

      - alert: TowlineHopsFailing
        expr: |
          sum by (instance) (rate(towline_hops_total{job="towline", outcome="failed"}[5m]))
            / sum by (instance) (rate(towline_hops_total{job="towline"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach other replicas. Check --advertise and the network policy."
