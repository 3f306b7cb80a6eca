# Alert rules for probemesh-server. docs/metrics.md describes the metrics.
# After a change: promtool test rules alerts_test.yaml
groups:
  - name: probemesh-network
    rules:
      - alert: ProbemeshFinding
        expr: probemesh_findings{severity="error"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.code }}{{ with $labels.node }} on {{ . }}{{ end }}{{ with $labels.interface }} ({{ . }}){{ end }}"
          description: probemeshctl show latest gives the evidence and the remedy.

      # Under --fail-on warning a run fails without an error.
      - alert: ProbemeshCheckFailsOnWarnings
        expr: probemesh_check_result{result="fail"} == 1 unless on (job, instance) probemesh_findings{severity="error"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Warnings fail the scheduled check.

      - alert: ProbemeshCheckInconclusive
        expr: probemesh_check_result{result="inconclusive"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some of the spec goes unchecked. probemeshctl show latest says why.

  - name: probemesh-server
    rules:
      - alert: ProbemeshCheckError
        expr: probemesh_check_result{result="error"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Scheduled runs cannot be carried out or stored. The server's log says why.

      # Two runs in a row have not come, even if each took all the time that it may.
      - alert: ProbemeshResultsStale
        expr: time() - probemesh_check_timestamp_seconds > 2 * (probemesh_check_interval_seconds + probemesh_check_timeout_seconds)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The last report is too old to trust.

      # The second half sees one job of several fall silent, and forgets it after a day. It goes by
      # job, since a server that is moved comes back as another instance.
      - alert: ProbemeshResultsAbsent
        expr: |
          absent(probemesh_check_timestamp_seconds)
          or (count by (job) (last_over_time(probemesh_check_interval_seconds[1d])) unless count by (job) (probemesh_check_timestamp_seconds))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: There is no report. The server is down, is not scraped, has no --spec, or has yet to reach the mesh.

      - alert: ProbemeshReloadFailed
        expr: probemesh_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The server refused its new {{ $labels.config }} files and uses the old ones. It would not start with these."

      - alert: ProbemeshHistoryNotWritten
        expr: probemesh_history_last_write_successful == 0 or increase(probemesh_history_write_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Runs are missing from the history. Check the disk of --data-dir.

      - alert: ProbemeshHistoryDamaged
        expr: probemesh_history_set_aside_timestamp_seconds > 0 and time() - probemesh_history_set_aside_timestamp_seconds < 86400
        labels: {severity: warning}
        annotations:
          summary: The history was damaged or replaced, and runs may be missing. probemeshctl runs names the file that was set aside.
