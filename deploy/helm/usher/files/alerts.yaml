# Prometheus rules for one installation of Usher. Each alert has an entry in docs/operations.md.
groups:
  - name: usher
    rules:
      - alert: UsherNoLeader
        expr: |
          max by (role) (usher_leader{role=~"admission|ingest"}) == 0
          or absent(usher_leader{role="admission"})
          or absent(usher_leader{role="ingest"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Usher's {{ $labels.role }} has no leader, so no job starts."
          runbook: docs/operations.md#ushernoleader

      # Queue-sync does not run in observe mode.
      - alert: UsherShardsUnheld
        expr: |
          (sum(usher_locks_held{role="queue-sync"}) or vector(0)) < 8
          and on () max(usher_observing) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Queue-sync holds {{ $value }} of its 8 shards, so some admitted jobs do not start."
          runbook: docs/operations.md#ushershardsunheld

      - alert: UsherKueueStillLeads
        expr: max(usher_kueue_lease_live) == 1 and max(usher_observing) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Kueue's leader lease is live, so Usher admits nothing.
          runbook: docs/operations.md#usherkueuestillleads

      - alert: UsherLogStalled
        expr: min(usher_log_age_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nothing has been written to Usher's log for {{ $value | humanizeDuration }}."
          runbook: docs/operations.md#usherlogstalled

      - alert: UsherDependencyDown
        expr: usher_dependency_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} at {{ $labels.instance }} cannot use {{ $labels.dependency }}."
          runbook: docs/operations.md#usherdependencydown

      - alert: UsherVisibilityDown
        expr: absent(usher_log_sequence{service="visibility"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No replica of Usher's visibility is running.
          runbook: docs/operations.md#ushervisibilitydown

      - alert: UsherReaderBehind
        expr: usher_log_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} at {{ $labels.instance }} is {{ $value | humanizeDuration }} behind the log."
          runbook: docs/operations.md#usherreaderbehind

      - alert: UsherLeaderFlapping
        expr: increase(usher_terms_total[10m]) > 15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps winning and losing the lead of {{ $labels.role }}."
          runbook: docs/operations.md#usherleaderflapping

      - alert: UsherLogReloaded
        expr: sum(increase(usher_log_reloads_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Usher's log did not continue what a service had read.
          runbook: docs/operations.md#usherlogreloaded

      - alert: UsherSnapshotFailing
        expr: sum(increase(usher_snapshot_failures_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A snapshot is damaged or cannot be written, or the log cannot be trimmed.
          runbook: docs/operations.md#ushersnapshotfailing

      - alert: UsherWriteBacklog
        expr: sum by (lane) (usher_sync_backlog{lane="starts and stops"}) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} starts and stops are waiting to be written to Kubernetes."
          runbook: docs/operations.md#usherwritebacklog

      - alert: UsherWritesFailing
        expr: sum by (lane) (rate(usher_sync_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Queue-sync's writes of {{ $labels.lane }} keep failing."
          runbook: docs/operations.md#usherwritesfailing

      - alert: UsherCertificateExpiring
        expr: usher_certificate_expiry_timestamp_seconds - time() < 21 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.certificate }} certificate at {{ $labels.instance }} has {{ $value | humanizeDuration }} left."
          runbook: docs/operations.md#ushercertificateexpiring

      - alert: UsherArmadaDrift
        expr: sum(increase(usher_armada_drifts_total[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: An Armada queue was edited or deleted outside its Queue resource.
          runbook: docs/operations.md#usherarmadadrift

      # The other reasons are mistakes in a resource, which its status tells its author.
      - alert: UsherArmadaQueueNotSynced
        expr: sum by (reason) (usher_armada_queues{reason=~"Drifted|ArmadaError|NotStored"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Queue resources are not in step with Armada: {{ $labels.reason }}."
          runbook: docs/operations.md#usherarmadaqueuenotsynced
