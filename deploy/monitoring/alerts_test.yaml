# For `promtool test rules`. Each alert is quiet through half an hour with a lesser fault, and then fires.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: 'towline_ready{job="towline", instance="a"}'
        values: 0x60
      - series: 'towline_ready{job="towline", instance="b"}'
        values: 1x20 0 1x9 0x30
    alert_rule_test:
      - {alertname: TowlineDown, eval_time: 21m}
      - {alertname: TowlineDown, eval_time: 30m}
      - alertname: TowlineDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica is ready.

  - interval: 1m
    input_series:
      - series: 'up{job="towline", instance="a"}'
        values: 1x30 0x30
      - series: 'towline_ready{job="towline", instance="a"}'
        values: 1x16 0x5 1x7
    alert_rule_test:
      - {alertname: TowlineReplicaDown, eval_time: 21m}
      - {alertname: TowlineReplicaDown, eval_time: 30m}
      - alertname: TowlineReplicaDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, job: towline, instance: a}
            exp_annotations:
              summary: a is unreachable or not ready.

  - interval: 1m
    input_series:
      - series: 'towline_dependency_up{job="towline", instance="a", name="blobs"}'
        values: 1x20 0 1x9 0x30
      - series: 'towline_dependency_up{job="towline", instance="a", name="database"}'
        values: 1x60
    alert_rule_test:
      - {alertname: TowlineDependencyDown, eval_time: 21m}
      - {alertname: TowlineDependencyDown, eval_time: 30m}
      - alertname: TowlineDependencyDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical, name: blobs}
            exp_annotations:
              summary: A replica cannot reach its blobs.

  - interval: 1m
    input_series:
      - series: 'towline_requests_total{job="towline", instance="a", code="200"}'
        values: 0+100x60
      - series: 'towline_requests_total{job="towline", instance="a", code="503"}'
        values: 0+50x60
      - series: 'towline_requests_total{job="towline", instance="a", code="500"}'
        values: 0+1x30 50+20x30
    alert_rule_test:
      - {alertname: TowlineErrors, eval_time: 21m}
      - {alertname: TowlineErrors, eval_time: 30m}
      - alertname: TowlineErrors
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Over 5% of requests fail.

  - interval: 1m
    input_series:
      - series: 'towline_sandboxes{job="towline", instance="a"}'
        values: 80x30 90x30
      - series: 'towline_max_sandboxes{job="towline", instance="a"}'
        values: 100x60
    alert_rule_test:
      - {alertname: TowlineNearlyFull, eval_time: 21m}
      - {alertname: TowlineNearlyFull, eval_time: 30m}
      - alertname: TowlineNearlyFull
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 85% of the room for sandboxes is in use. Add replicas.

  - interval: 1m
    input_series:
      - series: 'towline_snapshots_total{job="towline", instance="a", outcome="ok"}'
        values: 0+5x60
      - series: 'towline_snapshots_total{job="towline", instance="a", outcome="failed"}'
        values: 0x18 1x11 2+1x30
    alert_rule_test:
      - {alertname: TowlineSnapshotsFailing, eval_time: 21m}
      - {alertname: TowlineSnapshotsFailing, eval_time: 30m}
      - alertname: TowlineSnapshotsFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical, job: towline, instance: a, outcome: failed}
            exp_annotations:
              summary: a cannot store snapshots, so recent work is only on its volume.

  - interval: 1m
    input_series:
      - series: 'towline_rollbacks_total{job="towline", instance="a"}'
        values: 3x10 0x30 1x20
    alert_rule_test:
      - {alertname: TowlineWorkLost, eval_time: 21m}
      - {alertname: TowlineWorkLost, eval_time: 30m}
      - alertname: TowlineWorkLost
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A session went back to its last snapshot, because its replica did not return.

  - interval: 1m
    input_series:
      - series: 'towline_lease_lapses_total{job="towline", instance="a"}'
        values: 0x40 1x20
    alert_rule_test:
      - {alertname: TowlineLeaseLapsed, eval_time: 21m}
      - {alertname: TowlineLeaseLapsed, eval_time: 30m}
      - alertname: TowlineLeaseLapsed
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, job: towline, instance: a}
            exp_annotations:
              summary: a could not renew its lease, and stopped its sandboxes.

  - interval: 1m
    input_series:
      - series: 'towline_hops_total{job="towline", instance="a", outcome="ok"}'
        values: 0+100x60
      - series: 'towline_hops_total{job="towline", instance="a", outcome="failed"}'
        values: 0+1x30 50+20x30
    alert_rule_test:
      - {alertname: TowlineHopsFailing, eval_time: 21m}
      - {alertname: TowlineHopsFailing, eval_time: 30m}
      - alertname: TowlineHopsFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a cannot reach other replicas. Check --advertise and the network policy.
