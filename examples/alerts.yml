# Prometheus alert rules. Scrape /metrics as the job `stream-learner`, with the read-only token, and tune the
# thresholds to your traffic.
groups:
  - name: stream-learner
    rules:
      # /metrics returns 503 while Redis is down, so a failed scrape means that the API or Redis is down.
      - alert: ServiceDown
        expr: up{job="stream-learner"} == 0
        for: 1m
        annotations:
          summary: "The API at {{ $labels.instance }}, or its Redis, is down; /readyz shows which"
      - alert: ServiceMissing
        expr: absent(up{job="stream-learner"})
        for: 5m
        annotations:
          summary: "Prometheus finds no API to scrape"
      - alert: StreamBacklog
        expr: stream_learner_backlog > 100000
        for: 5m
        annotations:
          summary: "{{ $labels.stream }} has {{ $value }} messages waiting"
      - alert: StreamHasNoOwner
        expr: stream_learner_owned == 0
        for: 1m
        annotations:
          summary: "No worker owns {{ $labels.stream }}"
      - alert: StreamStopped
        expr: stream_learner_stopped == 1
        for: 1m
        annotations:
          summary: "{{ $labels.stream }} has stopped; the dashboard shows the error"
      - alert: ArchiveBehind
        expr: stream_learner_archive_lag_seconds > 300
        for: 1m
        annotations:
          summary: "The archive of {{ $labels.stream }} is {{ $value | humanizeDuration }} behind"
      - alert: ArchiveFailing
        expr: stream_learner_archive_failing == 1
        for: 2m
        annotations:
          summary: "{{ $labels.stream }} is not being archived; archive_error in its status names the cause"
      - alert: RecentErrors
        expr: stream_learner_learner_recent_error_rate > 0.05 and stream_learner_learner_serving == 1
        for: 15m
        annotations:
          summary: "{{ $labels.learner }} has a recent error rate of {{ $value | humanizePercentage }} on {{ $labels.stream }}"
      - alert: LearnerSetAside
        expr: stream_learner_learner_set_aside == 1
        annotations:
          summary: "{{ $labels.learner }} is quarantined on {{ $labels.stream }}; the dashboard shows how to recover"
      - alert: RejectedInput
        expr: increase(stream_learner_rejected_total[10m]) > 0
        annotations:
          summary: "{{ $labels.stream }} is rejecting input; the dashboard shows the reasons"
      # Compares with the stream's all-time positive rate, because recent labels may be only positives.
      - alert: FlaggingTooMuch
        expr: >
          increase(stream_learner_flagged_total[1h]) / increase(stream_learner_events_total[1h])
          > 5 * stream_learner_positives / stream_learner_labelled
          and increase(stream_learner_flagged_total[1h]) > 20
          unless stream_learner_blocks_enforced == 1
        for: 15m
        annotations:
          summary: "{{ $labels.stream }} flags {{ $value | humanizePercentage }} of events, over five times its positive rate"
      - alert: CostAboveBaseline
        expr: delta(stream_learner_served_cost[1d]) > delta(stream_learner_served_always_negative[1d])
        for: 1h
        annotations:
          summary: "On the last day's labels, {{ $labels.stream }} cost more than never blocking would have"
      - alert: LearningHasStopped
        expr: stream_learner_out_of_step == 1
        for: 15m
        annotations:
          summary: "{{ $labels.stream }} is not learning: its labels are delayed until other events have labels; the dashboard shows how to recover"
      - alert: HeldBackLabelsPileUp
        expr: stream_learner_held_back > 100 and stream_learner_held_back > 2 * (stream_learner_held_back offset 1d)
        for: 1h
        annotations:
          summary: "{{ $labels.stream }} has {{ $value }} delayed labels, over twice as many as a day ago"
