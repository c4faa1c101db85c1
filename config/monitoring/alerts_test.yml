# promtool test rules alerts_test.yml. Each alert has a case that fires it, and a near miss.
rule_files: [alerts.yml]
tests:
  - input_series:
      - { series: 'up{job="cellsync",instance="a"}', values: 0x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: cellsync, instance: a, severity: warning }
            exp_annotations:
              summary: A cellsync daemon does not answer
  - input_series:
      - { series: 'up{job="cellsync",instance="a"}', values: 1 0 1x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncDown, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_active{pipeline="p",instance="a"}', values: 1 1 stale }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncNoActiveDaemon
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: critical }
            exp_annotations:
              summary: No daemon is active, so events wait
  - input_series:
      - { series: 'cellsync_active{pipeline="p",instance="a"}', values: 1 1 stale }
      - { series: 'cellsync_active{pipeline="p",instance="b"}', values: 0 0 0 1x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncNoActiveDaemon, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_ready{pipeline="p"}', values: 0x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: warning }
            exp_annotations:
              summary: A daemon is recovering, or waits for a server
  - input_series:
      - { series: 'cellsync_ready{pipeline="p"}', values: 0 1x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncNotReady, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_lag_events{pipeline="p"}', values: 9000x30 }
      - { series: 'cellsync_events_total{pipeline="p"}', values: 0+600x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncFallingBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: critical }
            exp_annotations:
              summary: Over a minute of events is waiting
  - input_series:
      - { series: 'cellsync_lag_events{pipeline="p"}', values: 9000x30 }
      - { series: 'cellsync_events_total{pipeline="p"}', values: 0+600000x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncFallingBehind, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_dirty_age_seconds{pipeline="p"}', values: 0+60x30 }
      - { series: 'cellsync_flush_interval_seconds{pipeline="p"}', values: 1x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncFlushLate
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: warning }
            exp_annotations:
              summary: Changes are not reaching PostgreSQL
  - input_series:
      - { series: 'cellsync_dirty_age_seconds{pipeline="p"}', values: 100x30 }
      - { series: 'cellsync_flush_interval_seconds{pipeline="p"}', values: 120x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncFlushLate, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_dirty_bytes{pipeline="p"}', values: 90x30 }
      - { series: 'cellsync_dirty_limit_bytes{pipeline="p"}', values: 100x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncDirtyNearLimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: critical }
            exp_annotations:
              summary: Intake pauses, or is about to, until PostgreSQL catches up
  - input_series:
      - { series: 'cellsync_dirty_bytes{pipeline="p"}', values: 50x30 }
      - { series: 'cellsync_dirty_limit_bytes{pipeline="p"}', values: 100x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncDirtyNearLimit, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_follower_behind_records{pipeline="p",store="redis",follower="1"}', values: 3x30 }
      - { series: 'cellsync_apply_seconds_count{pipeline="p"}', values: 7x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncFollowerStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, store: redis, follower: "1", severity: critical }
            exp_annotations:
              summary: A Redis server takes no entries, so events wait
  - input_series:
      - { series: 'cellsync_follower_behind_records{pipeline="p",store="redis",follower="1"}', values: 3x30 }
      - { series: 'cellsync_apply_seconds_count{pipeline="p"}', values: 0+9x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncFollowerStuck, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_servers_out{pipeline="p"}', values: 0x5 1x10 }
    interval: 1m
    alert_rule_test:
      - { alertname: CellsyncCellOut, eval_time: 4m }
      - alertname: CellsyncCellOut
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: critical }
            exp_annotations:
              summary: Events go on without a cell, and its outcomes wait

  - input_series:
      - { series: 'cellsync_held_up_tables{pipeline="p"}', values: 0x5 1x10 }
    interval: 1m
    alert_rule_test:
      - { alertname: CellsyncTableHeldUp, eval_time: 4m }
      - alertname: CellsyncTableHeldUp
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: critical }
            exp_annotations:
              summary: A change to a table cannot be followed, so its events wait

  - input_series:
      - { series: 'cellsync_evictions_total{pipeline="p",cause="memory"}', values: 0+100x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncShortOfMemory
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, cause: memory, severity: warning }
            exp_annotations:
              summary: Redis is short of memory, so rows are evicted early
  - input_series:
      - { series: 'cellsync_evictions_total{pipeline="p",cause="idle"}', values: 0+100x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncShortOfMemory, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_parked_rows{pipeline="p"}', values: 1x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncRowsParked
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: warning }
            exp_annotations:
              summary: PostgreSQL has refused rows
  - input_series:
      - { series: 'cellsync_parked_rows{pipeline="p"}', values: 1 1 0x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncRowsParked, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_events_total{pipeline="p",code="malformed"}', values: 0+5x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncBrokenEvents
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, code: malformed, severity: warning }
            exp_annotations:
              summary: A producer keeps sending events that can never be applied
  - input_series:
      - { series: 'cellsync_events_total{pipeline="p",code="condition"}', values: 0+5x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncBrokenEvents, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_terms_total{pipeline="p"}', values: 0+1x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: warning }
            exp_annotations:
              summary: Terms keep ending
  - input_series:
      - { series: 'cellsync_terms_total{pipeline="p"}', values: 1 2x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncFlapping, eval_time: 15m }]

  - input_series:
      - { series: 'cellsync_rebuilds_total{pipeline="p",follower="1"}', values: 0 1x30 }
    interval: 1m
    alert_rule_test:
      - alertname: CellsyncRebuilt
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: p, follower: "1", severity: warning }
            exp_annotations:
              summary: A Redis server had to be rebuilt
  - input_series:
      - { series: 'cellsync_rebuilds_total{pipeline="p",follower="1"}', values: 0x30 }
    interval: 1m
    alert_rule_test: [{ alertname: CellsyncRebuilt, eval_time: 15m }]
