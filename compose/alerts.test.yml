# `make alerts` runs these. Series have a sample a minute, and `0x5` is six zeros.
# Each test has a healthy neighbour, which must not alert.

rule_files: [alerts.yml]

tests:
  - name: a backlog that stays above 80%, but not one at 80% or one that passes
    interval: 1m
    input_series:
      - {series: 'tidegate_backlog_cap_ratio{source="a", instance="1"}', values: 0.9x3}
      - {series: 'tidegate_backlog_cap_ratio{source="a", instance="2"}', values: 0.1x3}
      - {series: 'tidegate_backlog_cap_ratio{source="level"}', values: 0.8x3}
      - {series: 'tidegate_backlog_cap_ratio{source="burst"}', values: 0 1 1 0}
    alert_rule_test:
      - {alertname: TidegateBacklogNearCap, eval_time: 1m}
      - alertname: TidegateBacklogNearCap
        eval_time: 2m
        exp_alerts:
          - exp_labels: {source: a, severity: warning}
            exp_annotations: {summary: A lineage of a has staged 90% of its cap}

  - name: a control open for over ten minutes
    interval: 1m
    input_series:
      - {series: 'tidegate_oldest_open_control_seconds{source="a"}', values: 0+60x11 0}
      - {series: 'tidegate_oldest_open_control_seconds{source="b"}', values: 5x12}
    alert_rule_test:
      - {alertname: TidegateControlUnacknowledged, eval_time: 10m}
      - alertname: TidegateControlUnacknowledged
        eval_time: 11m
        exp_alerts:
          - exp_labels: {source: a, severity: warning}
            exp_annotations: {summary: A device of a has not answered a pause or resume for 11m 0s}
      - {alertname: TidegateControlUnacknowledged, eval_time: 12m}

  - name: a duplicate identity and a gap at once, and a device's condition once it lasts
    interval: 1m
    input_series:
      - {series: 'tidegate_source_duplicate_identities{source="a"}', values: 0 1 0}
      - {series: 'tidegate_source_duplicate_identities{source="b"}', values: 0x2}
      - {series: 'tidegate_source_lineages_with_gaps{source="a"}', values: 0x2}
      - {series: 'tidegate_source_lineages_with_gaps{source="b"}', values: 0 2 0}
      - {series: 'tidegate_source_devices_with_conditions{source="a"}', values: 1x2}
      - {series: 'tidegate_source_devices_with_conditions{source="b"}', values: 0 1 0}
    alert_rule_test:
      - alertname: TidegateDuplicateIdentity
        eval_time: 1m
        exp_alerts:
          - exp_labels: {source: a, severity: critical}
            exp_annotations: {summary: Two agents run under the name of one device of a}
      - {alertname: TidegateDuplicateIdentity, eval_time: 2m}
      - alertname: TidegateDataGap
        eval_time: 1m
        exp_alerts:
          - exp_labels: {source: b, severity: warning}
            exp_annotations: {summary: A table of b may have missed changes for good}
      - {alertname: TidegateDataGap, eval_time: 2m}
      - {alertname: TidegateDeviceKeepsDataBack, eval_time: 1m}
      - alertname: TidegateDeviceKeepsDataBack
        eval_time: 2m
        exp_alerts:
          - exp_labels: {source: a, severity: warning}
            exp_annotations: {summary: 'A device of a reports a full disk, or data that it cannot send'}

  - name: a tripped breaker, at once, and no other hold
    interval: 1m
    input_series:
      - {series: 'tidegate_held_lineages{source="a", hold="materialization"}', values: 0 1 0}
      - {series: 'tidegate_held_lineages{source="b", hold="volume"}', values: 3x2}
    alert_rule_test:
      - {alertname: TidegateBreakerTripped, eval_time: 0m}
      - alertname: TidegateBreakerTripped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {source: a, severity: critical}
            exp_annotations: {summary: "A mirror table of a refuses rows, and stays paused until reset"}
      - {alertname: TidegateBreakerTripped, eval_time: 2m}

  - name: a queue that can lose messages
    interval: 1m
    input_series:
      - {series: 'tidegate_source_queue_unsafe{source="a"}', values: 0 1}
    alert_rule_test:
      - {alertname: TidegateSourceQueueUnsafe, eval_time: 0m}
      - alertname: TidegateSourceQueueUnsafe
        eval_time: 1m
        exp_alerts:
          - exp_labels: {source: a, severity: critical}
            exp_annotations: {summary: "A setting of the broker lets the queue for a lose messages"}

  - name: a queue near its cap or refusing messages, but not one that once did or has no cap
    interval: 1m
    input_series:
      - {series: 'tidegate_source_queue_bytes{source="near"}', values: 95x3}
      - {series: 'tidegate_source_queue_limit_bytes{source="near"}', values: 100x3}
      - {series: 'tidegate_source_overflows_total{source="refusing"}', values: 0+5x3}
      - {series: 'tidegate_source_queue_bytes{source="calm"}', values: 90x3}
      - {series: 'tidegate_source_queue_limit_bytes{source="calm"}', values: 100x3}
      - {series: 'tidegate_source_overflows_total{source="calm"}', values: 7x3}
      - {series: 'tidegate_source_queue_bytes{source="uncapped"}', values: 1000x3}
    alert_rule_test:
      - {alertname: TidegateSourceQueueFull, eval_time: 0m}
      - alertname: TidegateSourceQueueFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {source: near, severity: critical}
            exp_annotations: {summary: "The broker's queue for near is full, or nearly"}
          - exp_labels: {source: refusing, severity: critical}
            exp_annotations: {summary: "The broker's queue for refusing is full, or nearly"}

  - name: a source with no connector, unless it is disabled or only changing hands
    interval: 1m
    input_series:
      - {series: 'tidegate_source_has_connector{source="a"}', values: 0x2}
      - {series: 'tidegate_source_enabled{source="a"}', values: 1x2}
      - {series: 'tidegate_source_has_connector{source="disabled"}', values: 0x2}
      - {series: 'tidegate_source_enabled{source="disabled"}', values: 0x2}
      - {series: 'tidegate_source_has_connector{source="moving"}', values: 1 1 0}
      - {series: 'tidegate_source_enabled{source="moving"}', values: 1x2}
    alert_rule_test:
      - alertname: TidegateSourceUnattended
        eval_time: 2m
        exp_alerts:
          - exp_labels: {source: a, severity: critical}
            exp_annotations: {summary: No connector has a}

  - name: a worker that commits nothing or no longer sweeps, but not an idle or a new one
    interval: 1m
    input_series:
      - {series: 'tidegate_worker_waiting_seconds{instance="stuck"}', values: 0+60x5}
      - {series: 'tidegate_worker_sweep_age_seconds{instance="asleep"}', values: 0+60x5}
      - {series: 'tidegate_worker_sweep_interval_seconds{instance="asleep"}', values: 2x5}
      - {series: 'tidegate_worker_waiting_seconds{instance="idle"}', values: 0x5}
      - {series: 'tidegate_worker_sweep_age_seconds{instance="idle"}', values: 1x5}
      - {series: 'tidegate_worker_sweep_interval_seconds{instance="idle"}', values: 2x5}
      - {series: 'tidegate_worker_sweep_age_seconds{instance="new"}', values: _x4 10 1}
      - {series: 'tidegate_worker_sweep_interval_seconds{instance="new"}', values: _x4 2 2}
      - {series: 'tidegate_worker_sweep_age_seconds{instance="hourly"}', values: 0+60x5}
      - {series: 'tidegate_worker_sweep_interval_seconds{instance="hourly"}', values: 3600x5}
    alert_rule_test:
      - {alertname: TidegateWorkerStalled, eval_time: 3m}
      - alertname: TidegateWorkerStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: stuck, severity: critical}
            exp_annotations: {summary: The worker at stuck has stopped committing or sweeping}
          - exp_labels: {instance: asleep, severity: critical}
            exp_annotations: {summary: The worker at asleep has stopped committing or sweeping}

  - name: dead letters, from the first one on, but not a request to send again
    interval: 1m
    input_series:
      - {series: 'tidegate_dead_letters_total{source="a", code="internal_error"}', values: _x19 1x30}
      - {series: 'tidegate_dead_letters_total{source="b", code="invalid_json"}', values: 1x19 2x30}
      - {series: 'tidegate_dead_letters_total{source="c", code="sequence_gap"}', values: 1+1x50}
    alert_rule_test:
      - {alertname: TidegateDeadLetters, eval_time: 17m}
      - alertname: TidegateDeadLetters
        eval_time: 21m
        exp_alerts:
          - exp_labels: {source: a, code: internal_error, severity: warning}
            exp_annotations: {summary: Messages of a were refused as internal_error}
          - exp_labels: {source: b, code: invalid_json, severity: warning}
            exp_annotations: {summary: Messages of b were refused as invalid_json}
      - {alertname: TidegateDeadLetters, eval_time: 40m}

  - name: a service that keeps failing, but not one that failed for a moment
    interval: 1m
    input_series:
      - {series: 'tidegate_worker_failures{service="ingest"}', values: 1x3}
      - {series: 'tidegate_worker_failures{service="replay"}', values: _ _ 1 stale}
    alert_rule_test:
      - alertname: TidegateWorkerFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {service: ingest, severity: critical}
            exp_annotations: {summary: A worker's ingest keeps failing}

  - name: a step of retention that keeps failing, but not one that failed once
    interval: 1m
    input_series:
      - {series: 'tidegate_retention_failures_total{step="ledger"}', values: 0+2x10}
      - {series: 'tidegate_retention_failures_total{step="events"}', values: 0 1x9}
    alert_rule_test:
      - alertname: TidegateRetentionFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {step: ledger, severity: warning}
            exp_annotations: {summary: "Retention of ledger keeps failing, so its table grows"}

  - name: a source with many devices offline, but not one with a few
    interval: 1m
    input_series:
      - {series: 'tidegate_source_devices{source="a", health="offline"}', values: 10x12}
      - {series: 'tidegate_source_devices{source="a", health="ok"}', values: 90x12}
      - {series: 'tidegate_source_devices{source="a", health="never_seen"}', values: 900x12}
      - {series: 'tidegate_source_devices{source="b", health="offline"}', values: 5x12}
      - {series: 'tidegate_source_devices{source="b", health="ok"}', values: 95x12}
    alert_rule_test:
      - {alertname: TidegateDevicesOffline, eval_time: 9m}
      - alertname: TidegateDevicesOffline
        eval_time: 11m
        exp_alerts:
          - exp_labels: {source: a, severity: warning}
            exp_annotations: {summary: 10% of the devices of a are offline}

  - name: one device that is offline, a review that waits, lag, and a webhook that fails
    interval: 1m
    input_series:
      - {series: 'tidegate_source_longest_offline_seconds{source="a"}', values: 0+60x62}
      - {series: 'tidegate_source_causes{source="a", cause="in_review"}', values: 1x62}
      - {series: 'tidegate_source_causes{source="b", cause="operator_paused"}', values: 1x62}
      - {series: 'tidegate_source_incomplete_devices{source="a"}', values: 0x59 1x2}
      - {series: 'tidegate_source_webhook_failing{source="a"}', values: 0x49 1x12}
    alert_rule_test:
      - {alertname: TidegateDeviceLongOffline, eval_time: 59m}
      - alertname: TidegateDeviceLongOffline
        eval_time: 61m
        exp_alerts:
          - exp_labels: {source: a, severity: warning}
            exp_annotations: {summary: A device of a has been offline for over an hour}
      - {alertname: TidegateReviewWaiting, eval_time: 59m}
      - alertname: TidegateReviewWaiting
        eval_time: 61m
        exp_alerts:
          - exp_labels: {source: a, severity: warning}
            exp_annotations: {summary: A schema review of a has waited for an hour}
      - {alertname: TidegateIncomplete, eval_time: 59m}
      - alertname: TidegateIncomplete
        eval_time: 61m
        exp_alerts:
          - exp_labels: {source: a, severity: warning}
            exp_annotations: {summary: The completeness of a is far behind}
      - {alertname: TidegateWebhookFailing, eval_time: 59m}
      - alertname: TidegateWebhookFailing
        eval_time: 61m
        exp_alerts:
          - exp_labels: {source: a, severity: warning}
            exp_annotations: {summary: The webhook of a takes no notifications}

  - name: a topic of events and one of row events that take nothing, but not a busy one
    interval: 1m
    input_series:
      - {series: 'tidegate_outbox_waiting_seconds{topic="events", instance="1"}', values: 0+60x3 stale}
      - {series: 'tidegate_outbox_waiting_seconds{topic="events", instance="2"}', values: 0+60x3 stale}
      - {series: 'tidegate_outbox_waiting_seconds{topic="rows", instance="1"}', values: 0+60x3 0}
      - {series: 'tidegate_outbox_waiting_seconds{topic="busy", instance="1"}', values: 1x4}
    alert_rule_test:
      - {alertname: TidegateOutboxStuck, eval_time: 2m}
      - alertname: TidegateOutboxStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {topic: events, severity: critical}
            exp_annotations: {summary: Records for events have waited 3m 0s}
          - exp_labels: {topic: rows, severity: critical}
            exp_annotations: {summary: Records for rows have waited 3m 0s}
      - {alertname: TidegateOutboxStuck, eval_time: 4m}

  - name: events that are dropped, until that has stopped for a while
    interval: 1m
    input_series:
      - {series: 'tidegate_outbox_dropped_events{topic="events", instance="1"}', values: _ 5 7x20}
    alert_rule_test:
      - {alertname: TidegateEventsDropped, eval_time: 0m}
      - alertname: TidegateEventsDropped
        eval_time: 16m
        exp_alerts:
          - exp_labels: {topic: events, severity: critical}
            exp_annotations: {summary: events lacks 7 events that were dropped}
      - {alertname: TidegateEventsDropped, eval_time: 17m}

  - name: a role whose every process is down or gone, but not one with a process left
    interval: 1m
    input_series:
      - {series: 'up{job="tidegate-api", instance="1"}', values: 1 0 0}
      - {series: 'up{job="tidegate-connector", instance="1"}', values: 1 stale}
      - {series: 'up{job="tidegate-worker", instance="1"}', values: 1 0 0}
      - {series: 'up{job="tidegate-worker", instance="2"}', values: 1x2}
    alert_rule_test:
      - {alertname: TidegateRoleDown, eval_time: 1m}
      - alertname: TidegateRoleDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {role: api, severity: critical}
            exp_annotations: {summary: No api answers}
          - exp_labels: {role: connector, severity: critical}
            exp_annotations: {summary: No connector answers}
