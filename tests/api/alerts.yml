# Cases for `promtool test rules`. Each also has a series, or a time, for which no alert may fire.
rule_files: [../../examples/alerts.yml]
tests:
  - name: the API stops responding
    interval: 1m
    input_series:
      - {series: 'up{job="stream-learner",instance="a"}', values: 1+0x5 0+0x10}
      - {series: 'up{job="other"}', values: 0+0x15}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 5m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="ServiceDown"}', value: 1}]

  - name: the API is no longer a target
    interval: 1m
    input_series:
      - {series: 'up{job="stream-learner"}', values: 1+0x5 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ServiceMissing"}', value: 1}]

  - name: the archive falls behind
    interval: 1m
    input_series:
      - {series: 'up{job="stream-learner"}', values: 1+0x15}
      - {series: 'stream_learner_archive_lag_seconds{stream="behind"}', values: 0+60x15}
      - {series: 'stream_learner_archive_failing{stream="behind"}', values: 0 1+0x14}
      - {series: 'stream_learner_archive_lag_seconds{stream="healthy"}', values: 1+0x15}
      - {series: 'stream_learner_archive_failing{stream="healthy"}', values: 0+0x15}
    promql_expr_test:
      - expr: count by (alertname, stream) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="ArchiveBehind",stream="behind"}', value: 1}
          - {labels: '{alertname="ArchiveFailing",stream="behind"}', value: 1}

  - name: flag rate compared with positive rate
    interval: 1m
    input_series:
      - {series: 'up{job="stream-learner"}', values: 1+0x120}
      # Half of the events are flagged, and one label in a hundred is positive.
      - {series: 'stream_learner_events_total{stream="high_flag_rate"}', values: 0+1000x120}
      - {series: 'stream_learner_flagged_total{stream="high_flag_rate"}', values: 0+500x120}
      - {series: 'stream_learner_labelled{stream="high_flag_rate"}', values: 0+1000x120}
      - {series: 'stream_learner_positives{stream="high_flag_rate"}', values: 0+10x120}
      # Every event is flagged, and the only recent labels are positives.
      - {series: 'stream_learner_events_total{stream="only_positive_labels"}', values: 1000000+1000x120}
      - {series: 'stream_learner_flagged_total{stream="only_positive_labels"}', values: 10000+1000x120}
      - {series: 'stream_learner_labelled{stream="only_positive_labels"}', values: 1000000+10x120}
      - {series: 'stream_learner_positives{stream="only_positive_labels"}', values: 10000+10x120}
      - {series: 'stream_learner_events_total{stream="healthy"}', values: 0+1000x120}
      - {series: 'stream_learner_flagged_total{stream="healthy"}', values: 0+20x120}
      - {series: 'stream_learner_labelled{stream="healthy"}', values: 0+100x120}
      - {series: 'stream_learner_positives{stream="healthy"}', values: 0+1x120}
      # The positives are blocked, so they get no labels.
      - {series: 'stream_learner_events_total{stream="enforced"}', values: 0+1000x120}
      - {series: 'stream_learner_flagged_total{stream="enforced"}', values: 0+20x120}
      - {series: 'stream_learner_labelled{stream="enforced"}', values: 0+980x120}
      - {series: 'stream_learner_positives{stream="enforced"}', values: 0+1x120}
      - {series: 'stream_learner_blocks_enforced{stream="enforced"}', values: 1+0x120}
      # Too few flags to trigger the alert.
      - {series: 'stream_learner_events_total{stream="few_flags"}', values: 1000+0x60 1001+0x60}
      - {series: 'stream_learner_flagged_total{stream="few_flags"}', values: 10+0x60 11+0x60}
      - {series: 'stream_learner_labelled{stream="few_flags"}', values: 1000+0x120}
      - {series: 'stream_learner_positives{stream="few_flags"}', values: 10+0x120}
    promql_expr_test:
      - expr: count by (alertname, stream) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples:
          - {labels: '{alertname="FlaggingTooMuch",stream="high_flag_rate"}', value: 1}
          - {labels: '{alertname="FlaggingTooMuch",stream="only_positive_labels"}', value: 1}

  - name: cost compared with never blocking
    interval: 10m
    input_series:
      - {series: 'up{job="stream-learner"}', values: 1+0x200}
      - {series: 'stream_learner_served_cost{stream="costly"}', values: 0+30x200}
      - {series: 'stream_learner_served_always_negative{stream="costly"}', values: 90000+20x200}
      - {series: 'stream_learner_served_cost{stream="healthy"}', values: 90000+5x200}
      - {series: 'stream_learner_served_always_negative{stream="healthy"}', values: 0+20x200}
    promql_expr_test:
      - expr: count by (alertname, stream) (ALERTS{alertname="CostAboveBaseline",alertstate="firing"})
        eval_time: 200m
        exp_samples: [{labels: '{alertname="CostAboveBaseline",stream="costly"}', value: 1}]

  - name: delayed labels
    interval: 1m
    input_series:
      - {series: 'up{job="stream-learner"}', values: 1+0x1500}
      - {series: 'stream_learner_out_of_step{stream="stopped"}', values: 1+0x1500}
      - {series: 'stream_learner_out_of_step{stream="healthy"}', values: 0+0x1500}
      - {series: 'stream_learner_held_back{stream="stopped"}', values: 0+1x1500}
      - {series: 'stream_learner_held_back{stream="healthy"}', values: 500+0x1500}
    promql_expr_test:
      - expr: count by (alertname, stream) (ALERTS{alertstate="firing"})
        eval_time: 1500m
        exp_samples:
          - {labels: '{alertname="LearningHasStopped",stream="stopped"}', value: 1}
          - {labels: '{alertname="HeldBackLabelsPileUp",stream="stopped"}', value: 1}

  - name: the remaining stream alerts
    interval: 1m
    input_series:
      - {series: 'up{job="stream-learner"}', values: 1+0x30}
      - {series: 'stream_learner_backlog{stream="s"}', values: 0+0x5 200000+0x25}
      - {series: 'stream_learner_owned{stream="s"}', values: 1+0x5 0+0x25}
      - {series: 'stream_learner_stopped{stream="s"}', values: 0+0x5 1+0x25}
      - {series: 'stream_learner_rejected_total{stream="s"}', values: 0+0x5 1+1x25}
      - {series: 'stream_learner_learner_recent_error_rate{stream="s",learner="a"}', values: 0+0x5 0.1+0x25}
      - {series: 'stream_learner_learner_serving{stream="s",learner="a"}', values: 1+0x30}
      - {series: 'stream_learner_learner_set_aside{stream="s",learner="b"}', values: 0+0x5 1+0x25}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 5m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="StreamBacklog"}', value: 1}
          - {labels: '{alertname="StreamHasNoOwner"}', value: 1}
          - {labels: '{alertname="StreamStopped"}', value: 1}
          - {labels: '{alertname="RejectedInput"}', value: 1}
          - {labels: '{alertname="LearnerSetAside"}', value: 1}
          - {labels: '{alertname="RecentErrors"}', value: 1}
