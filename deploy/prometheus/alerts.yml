# For a scrape job named "bulkhead". docs/operations.md says what to do about each alert.
groups:
  - name: bulkhead
    rules:
      - alert: BulkheadApiDown
        expr: up{job="bulkhead"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "api on {{ $labels.instance }} does not answer, or cannot reach its database"

      - alert: BulkheadDaemonDown
        expr: bulkhead_daemon_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.daemon }} on {{ $labels.instance }} does not answer"

      - alert: BulkheadStorageLow
        expr: bulkhead_storage_available_bytes / bulkhead_storage_size_bytes < 0.15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 15% of its storage free"

      - alert: BulkheadStorageFull
        expr: bulkhead_storage_available_bytes / bulkhead_storage_size_bytes < 0.05
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has under 5% of its storage free"

      - alert: BulkheadWritersPaused
        expr: bulkhead_storage_paused_sandboxes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has paused sandboxes for want of storage"

      - alert: BulkheadCertificateExpiring
        expr: bulkhead_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "the {{ $labels.certificate }} certificate on {{ $labels.instance }} ends within 14 days"

      - alert: BulkheadAuditFailing
        expr: bulkhead_audit_writable == 0 or bulkhead_audit_backlog > 100
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit record"

      - alert: BulkheadSinkFailing
        expr: bulkhead_failing_sinks > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot send records to a sink"

      # A restart of api forgets the last check, which must not end these two.
      - alert: BulkheadAuditDamaged
        expr: last_over_time(bulkhead_audit_intact[2h]) == 0
        labels: {severity: critical}
        annotations:
          summary: "the audit record on {{ $labels.instance }} has been altered or has a gap"

      - alert: BulkheadPrivilegeDrift
        expr: last_over_time(bulkhead_drifting_processes[2h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "processes on {{ $labels.instance }} differ from their declarations"

      - alert: BulkheadEmulated
        expr: bulkhead_engine_info{engine="qemu-tcg"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} emulates its VMs, which is no security boundary"

      - alert: BulkheadConfinementWaived
        expr: bulkhead_confinement_waived == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs without {{ $labels.part }}"

      - alert: BulkheadCheckMissing
        expr: >-
          up{job="bulkhead"} == 1
          unless time() - last_over_time(bulkhead_check_timestamp_seconds[2h]) < 2 * 3600
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: "`bulkhead check` has stopped reporting on {{ $labels.instance }}"

      - alert: BulkheadOverloaded
        expr: increase(bulkhead_queue_refusals_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing sandboxes for lack of room"
