# docs/reference/monitoring.md says what each alert means, and docs/how-to/runbook.md what to do.
# Workers and APIs may each report a source, so the rules take the worst and alert once.

groups:
  - name: tidegate-sources
    rules:
      - alert: TidegateBacklogNearCap
        expr: max by (source) (tidegate_backlog_cap_ratio) > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            A lineage of {{ $labels.source }} has staged {{ $value | humanizePercentage }} of its cap

      - alert: TidegateControlUnacknowledged
        expr: max by (source) (tidegate_oldest_open_control_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: >-
            A device of {{ $labels.source }} has not answered a pause or resume
            for {{ $value | humanizeDuration }}

      - alert: TidegateBreakerTripped
        expr: max by (source) (tidegate_held_lineages{hold="materialization"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A mirror table of {{ $labels.source }} refuses rows, and stays paused until reset

      - alert: TidegateDuplicateIdentity
        expr: max by (source) (tidegate_source_duplicate_identities) > 0
        labels: {severity: critical}
        annotations:
          summary: Two agents run under the name of one device of {{ $labels.source }}

      - alert: TidegateDataGap
        expr: max by (source) (tidegate_source_lineages_with_gaps) > 0
        labels: {severity: warning}
        annotations:
          summary: A table of {{ $labels.source }} may have missed changes for good

      - alert: TidegateDeviceKeepsDataBack
        expr: max by (source) (tidegate_source_devices_with_conditions) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A device of {{ $labels.source }} reports a full disk, or data that it cannot send

      - alert: TidegateDeviceLongOffline
        expr: max by (source) (tidegate_source_longest_offline_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: A device of {{ $labels.source }} has been offline for over an hour

      - alert: TidegateReviewWaiting
        expr: >-
          max by (source) (
            tidegate_source_causes{cause=~"in_review|values_do_not_fit|times_unread|no_room"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A schema review of {{ $labels.source }} has waited for an hour

      - alert: TidegateIncomplete
        expr: max by (source) (tidegate_source_incomplete_devices) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The completeness of {{ $labels.source }} is far behind

      - alert: TidegateWebhookFailing
        expr: max by (source) (tidegate_source_webhook_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook of {{ $labels.source }} takes no notifications

      # A queue of large messages can be full well short of its cap, so refusals count too.
      - alert: TidegateSourceQueueFull
        expr: >-
          max by (source) (tidegate_source_queue_bytes / tidegate_source_queue_limit_bytes) > 0.9
          or max by (source) (increase(tidegate_source_overflows_total[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The broker's queue for {{ $labels.source }} is full, or nearly

      - alert: TidegateSourceQueueUnsafe
        expr: max by (source) (tidegate_source_queue_unsafe) == 1
        labels: {severity: critical}
        annotations:
          summary: A setting of the broker lets the queue for {{ $labels.source }} lose messages

      - alert: TidegateSourceUnattended
        expr: >-
          max by (source) (tidegate_source_has_connector) == 0
          and max by (source) (tidegate_source_enabled) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No connector has {{ $labels.source }}

      # A series begins at its first count, which `increase` does not see.
      # The two codes that are left out are how a device is asked to send again.
      - alert: TidegateDeadLetters
        expr: >-
          sum by (source, code) (
            increase(tidegate_dead_letters_total{code!~"sequence_gap|stale_epoch|unknown_reference"}[15m]) > 0
            or (tidegate_dead_letters_total{code!~"sequence_gap|stale_epoch|unknown_reference"}
              unless tidegate_dead_letters_total offset 15m))
        labels: {severity: warning}
        annotations:
          summary: Messages of {{ $labels.source }} were refused as {{ $labels.code }}

  - name: tidegate-roles
    rules:
      - alert: TidegateWorkerFailing
        expr: max by (service) (tidegate_worker_failures) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A worker's {{ $labels.service }} keeps failing

      - alert: TidegateRetentionFailing
        expr: sum by (step) (increase(tidegate_retention_failures_total[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Retention of {{ $labels.step }} keeps failing, so its table grows

      # In a large fleet some device is always offline, so it goes by their share.
      - alert: TidegateDevicesOffline
        expr: >-
          max by (source) (tidegate_source_devices{health="offline"})
          / sum by (source) (max by (source, health) (tidegate_source_devices{health!="never_seen"}))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the devices of {{ $labels.source }} are offline'

      - alert: TidegateWorkerStalled
        expr: >-
          max by (instance) (tidegate_worker_waiting_seconds) > 60
          or max by (instance) (tidegate_worker_sweep_age_seconds)
            > 60 + max by (instance) (tidegate_worker_sweep_interval_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The worker at {{ $labels.instance }} has stopped committing or sweeping

      - alert: TidegateOutboxStuck
        expr: max by (topic) (tidegate_outbox_waiting_seconds) > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Records for {{ $labels.topic }} have waited {{ $value | humanizeDuration }}

      - alert: TidegateEventsDropped
        expr: >-
          max by (topic) (tidegate_outbox_dropped_events)
          unless max by (topic) (tidegate_outbox_dropped_events)
            == max by (topic) (tidegate_outbox_dropped_events offset 15m)
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topic }} lacks {{ $value }} events that were dropped'

      # A stopped container leaves DNS, and so has no `up` at all. `absent` covers both.
      - alert: TidegateRoleDown
        expr: >-
          label_replace(absent(up{job="tidegate-api"} == 1), "role", "api", "", "")
          or label_replace(absent(up{job="tidegate-connector"} == 1), "role", "connector", "", "")
          or label_replace(absent(up{job="tidegate-worker"} == 1), "role", "worker", "", "")
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.role }} answers
