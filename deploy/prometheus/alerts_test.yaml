rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a sound network with a warning raises nothing
    interval: 1m
    input_series:
      - {series: 'probemesh_check_result{job="a", result="pass"}', values: 1x30}
      - {series: 'probemesh_check_result{job="a", result="fail"}', values: 0x30}
      - {series: 'probemesh_check_result{job="a", result="inconclusive"}', values: 0x30}
      - {series: 'probemesh_check_result{job="a", result="error"}', values: 0x30}
      - {series: 'probemesh_findings{job="a", code="mtu-mismatch", severity="warning"}', values: 1x30}
      - {series: 'probemesh_check_timestamp_seconds{job="a"}', values: 0+60x30}
      - {series: 'probemesh_check_interval_seconds{job="a"}', values: 60x30}
      - {series: 'probemesh_check_timeout_seconds{job="a"}', values: 120x30}
      - {series: 'probemesh_last_reload_successful{job="a", config="spec"}', values: 1x30}
      - {series: 'probemesh_history_last_write_successful{job="a"}', values: 1x30}
      - {series: 'probemesh_history_write_errors_total{job="a"}', values: 3x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[30m])', eval_time: 30m, exp_samples: []}

  - name: an error fires once it lasts, and ends when its series does
    interval: 1m
    input_series:
      - series: 'probemesh_findings{job="a", code="bond-slave-loss", severity="error", node="w1", interface="eth1"}'
        values: 1x4 stale
      - {series: 'probemesh_check_result{job="a", result="fail"}', values: 1x4 0x5}
      - {series: 'probemesh_check_result{job="strict", result="fail"}', values: 1x10}
    alert_rule_test:
      - {alertname: ProbemeshFinding, eval_time: 1m}
      - alertname: ProbemeshFinding
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: a, code: bond-slave-loss, severity: critical, node: w1, interface: eth1}
            exp_annotations:
              summary: bond-slave-loss on w1 (eth1)
              description: probemeshctl show latest gives the evidence and the remedy.
      - {alertname: ProbemeshFinding, eval_time: 6m}
      - alertname: ProbemeshCheckFailsOnWarnings
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: strict, result: fail, severity: warning}
            exp_annotations: {summary: Warnings fail the scheduled check.}

  - name: runs that conclude nothing
    interval: 1m
    input_series:
      - {series: 'probemesh_check_result{job="a", result="inconclusive"}', values: 1x15}
      - {series: 'probemesh_check_result{job="b", result="error"}', values: 1x15}
    alert_rule_test:
      - {alertname: ProbemeshCheckInconclusive, eval_time: 9m}
      - alertname: ProbemeshCheckInconclusive
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: a, result: inconclusive, severity: warning}
            exp_annotations: {summary: Some of the spec goes unchecked. probemeshctl show latest says why.}
      - {alertname: ProbemeshCheckError, eval_time: 4m}
      - alertname: ProbemeshCheckError
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: b, result: error, severity: critical}
            exp_annotations: {summary: Scheduled runs cannot be carried out or stored. The server's log says why.}

  - name: staleness scales with the interval
    interval: 1m
    input_series:
      - {series: 'probemesh_check_timestamp_seconds{job="minutely"}', values: 0x60}
      - {series: 'probemesh_check_interval_seconds{job="minutely"}', values: 60x60}
      - {series: 'probemesh_check_timeout_seconds{job="minutely"}', values: 120x60}
      - {series: 'probemesh_check_timestamp_seconds{job="hourly"}', values: 0x60}
      - {series: 'probemesh_check_interval_seconds{job="hourly"}', values: 3600x60}
      - {series: 'probemesh_check_timeout_seconds{job="hourly"}', values: 120x60}
    alert_rule_test:
      - {alertname: ProbemeshResultsStale, eval_time: 7m}
      - {alertname: ProbemeshResultsStale, eval_time: 8m, exp_alerts: &stale [{
          exp_labels: {job: minutely, severity: critical}, exp_annotations: {summary: The last report is too old to trust.}}]}
      - {alertname: ProbemeshResultsStale, eval_time: 60m, exp_alerts: *stale}

  - name: no server at all
    interval: 1m
    alert_rule_test:
      - alertname: ProbemeshResultsAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: &absent
              summary: There is no report. The server is down, is not scraped, has no --spec, or has yet to reach the mesh.

  - name: one server moves, one vanishes and one never reports
    interval: 1m
    input_series:
      - {series: 'probemesh_check_interval_seconds{job="moved", instance="old"}', values: 60 stale}
      - {series: 'probemesh_check_interval_seconds{job="moved", instance="new"}', values: _ 60x20}
      - {series: 'probemesh_check_timestamp_seconds{job="moved", instance="new"}', values: _ 60+60x20}
      - {series: 'probemesh_check_interval_seconds{job="vanished"}', values: 60 stale}
      - {series: 'probemesh_check_timestamp_seconds{job="vanished"}', values: 0 stale}
      - {series: 'probemesh_check_interval_seconds{job="mute"}', values: 60x20}
    alert_rule_test:
      - alertname: ProbemeshResultsAbsent
        eval_time: 15m
        exp_alerts:
          - {exp_labels: {job: vanished, severity: critical}, exp_annotations: *absent}
          - {exp_labels: {job: mute, severity: critical}, exp_annotations: *absent}

  - name: a bad spec
    interval: 1m
    input_series:
      - {series: 'probemesh_last_reload_successful{config="spec"}', values: 0x6 1}
      - {series: 'probemesh_last_reload_successful{config="tokens"}', values: 1x7}
    alert_rule_test:
      - alertname: ProbemeshReloadFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {config: spec, severity: warning}
            exp_annotations: {summary: The server refused its new spec files and uses the old ones. It would not start with these.}
      - {alertname: ProbemeshReloadFailed, eval_time: 7m}

  - name: a disk that stays full, and one that was full between two scrapes
    interval: 1m
    input_series:
      - {series: 'probemesh_history_last_write_successful{job="full"}', values: 0x30}
      - {series: 'probemesh_history_write_errors_total{job="full"}', values: 1x30}
      - {series: 'probemesh_history_last_write_successful{job="briefly"}', values: 1x30}
      - {series: 'probemesh_history_write_errors_total{job="briefly"}', values: 0 1x29}
    alert_rule_test:
      - alertname: ProbemeshHistoryNotWritten
        eval_time: 2m
        exp_alerts:
          - &full
            exp_labels: {job: full, severity: warning}
            exp_annotations: &missing {summary: Runs are missing from the history. Check the disk of --data-dir.}
          - {exp_labels: {job: briefly, severity: warning}, exp_annotations: *missing}
      - {alertname: ProbemeshHistoryNotWritten, eval_time: 30m, exp_alerts: [*full]}

  - name: a history that was set aside is news for a day
    interval: 1m
    input_series:
      - {series: 'probemesh_history_set_aside_timestamp_seconds{job="damaged"}', values: 0 60x1500}
      - {series: 'probemesh_history_set_aside_timestamp_seconds{job="sound"}', values: 0x1500}
    alert_rule_test:
      - alertname: ProbemeshHistoryDamaged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: damaged, severity: warning}
            exp_annotations: {summary: "The history was damaged or replaced, and runs may be missing. probemeshctl runs names the file that was set aside."}
      - {alertname: ProbemeshHistoryDamaged, eval_time: 1450m}
