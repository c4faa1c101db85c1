# Each alert has a paragraph in docs/monitoring.md.
groups:
  - name: cellsync
    rules:
      - alert: CellsyncDown
        expr: up{job="cellsync"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A cellsync daemon does not answer
      - alert: CellsyncNoActiveDaemon
        expr: |
          sum by (pipeline) (cellsync_active) == 0
          or (0 * max by (pipeline) (max_over_time(cellsync_active[1d])) unless max by (pipeline) (cellsync_active))
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No daemon is active, so events wait
      - alert: CellsyncNotReady
        expr: cellsync_ready == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A daemon is recovering, or waits for a server
      - alert: CellsyncFallingBehind
        expr: |
          sum by (pipeline) (cellsync_lag_events)
          > 60 * sum by (pipeline) (rate(cellsync_events_total[5m])) + 100
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over a minute of events is waiting
      - alert: CellsyncFlushLate
        expr: cellsync_dirty_age_seconds - cellsync_flush_interval_seconds > 60
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Changes are not reaching PostgreSQL
      - alert: CellsyncDirtyNearLimit
        expr: cellsync_dirty_bytes / cellsync_dirty_limit_bytes > 0.8
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Intake pauses, or is about to, until PostgreSQL catches up
      - alert: CellsyncFollowerStuck
        expr: |
          cellsync_follower_behind_records{store="redis"} > 0
          and on (pipeline, instance) increase(cellsync_apply_seconds_count[2m]) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A Redis server takes no entries, so events wait
      - alert: CellsyncCellOut
        expr: cellsync_servers_out > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Events go on without a cell, and its outcomes wait
      - alert: CellsyncTableHeldUp
        expr: cellsync_held_up_tables > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A change to a table cannot be followed, so its events wait
      - alert: CellsyncShortOfMemory
        expr: increase(cellsync_evictions_total{cause="memory"}[15m]) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Redis is short of memory, so rows are evicted early
      - alert: CellsyncRowsParked
        expr: cellsync_parked_rows > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: PostgreSQL has refused rows
      - alert: CellsyncBrokenEvents
        expr: sum by (pipeline, code) (rate(cellsync_events_total{code=~"too_large|malformed|unknown_table|unknown_column"}[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A producer keeps sending events that can never be applied
      - alert: CellsyncFlapping
        expr: sum by (pipeline) (increase(cellsync_terms_total[15m])) > 5
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Terms keep ending
      - alert: CellsyncRebuilt
        expr: increase(cellsync_rebuilds_total[30m]) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A Redis server had to be rebuilt
