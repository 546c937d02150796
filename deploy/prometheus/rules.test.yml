# promtool test rules rules.test.yml
# Each case lists what fires at a time, through the ALERTS series, so that it does not repeat the rules' texts.
rule_files: [rules.yml]

tests:
  - name: FlowweirDown waits out a restart
    interval: 1m
    input_series:
      - { series: 'up{job="flowweir"}', values: 1 0 1 1 0x10 }
    promql_expr_test:
      - { expr: &firing 'count without (alertstate, severity) (ALERTS{alertstate="firing"})', eval_time: 1m }
      - { expr: *firing, eval_time: 7m, exp_samples: [{ labels: '{alertname="FlowweirDown", job="flowweir"}', value: 1 }] }

  - name: FlowweirDown notices a missing scrape job
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="FlowweirDown", job="flowweir"}', value: 1 }] }

  - name: FlowweirBrokerDown waits out a blip, and the sensor is not blamed
    interval: 1m
    input_series:
      - &up { series: 'up{job="flowweir"}', values: 1x120 }
      - { series: flowweir_source_up, values: 1 0 1 1 0x30 1x5 }
      - { series: flowweir_flows_total, values: 0+60x4 240x30 300+60x5 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m }
      - { expr: *firing, eval_time: 30m, exp_samples: [{ labels: '{alertname="FlowweirBrokerDown"}', value: 1 }] }
      - { expr: *firing, eval_time: 36m }

  - name: FlowweirSensorSilent covers a sensor that stops and one that never starts
    interval: 1m
    input_series:
      - *up
      - { series: 'flowweir_source_up{instance="stops"}', values: 1x40 }
      - { series: 'flowweir_flows_total{instance="stops"}', values: 0+60x10 600x30 }
      - { series: 'flowweir_source_up{instance="never"}', values: 1x40 }
      - { series: 'flowweir_flows_total{instance="never"}', values: 0x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="FlowweirSensorSilent", instance="never"}', value: 1 }]
      - expr: *firing
        eval_time: 27m
        exp_samples:
          - { labels: '{alertname="FlowweirSensorSilent", instance="never"}', value: 1 }
          - { labels: '{alertname="FlowweirSensorSilent", instance="stops"}', value: 1 }

  - name: FlowweirScorersStalled needs waiting input, and the sensor is not blamed
    interval: 1m
    input_series:
      - *up
      - { series: 'flowweir_correlator_info{scored_topic="s"}', values: 1x40 }
      - { series: flowweir_source_up, values: 1x40 }
      - { series: flowweir_source_lag_messages, values: 50x5 0x5 60+60x30 }
      - { series: flowweir_flows_total, values: 0+60x5 300x35 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m }
      - { expr: *firing, eval_time: 11m }
      - { expr: *firing, eval_time: 35m, exp_samples: [{ labels: '{alertname="FlowweirScorersStalled"}', value: 1 }] }

  - name: FlowweirScorerRefused waits out a change of model
    interval: 1m
    input_series:
      - *up
      - { series: flowweir_refused_flows_total, values: 0+60x2 120x17 180+60x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m }
      - { expr: *firing, eval_time: 35m, exp_samples: [{ labels: '{alertname="FlowweirScorerRefused"}', value: 1 }] }

  - name: FlowweirRecordsLost fires once for a correlator, whichever topic lost them
    interval: 1m
    input_series:
      - *up
      - { series: flowweir_gap_messages_total, values: 0x5 900x24 1800x10 }
      - { series: flowweir_source_deleted_total, values: 0x30 2x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - { expr: *firing, eval_time: 8m, exp_samples: &lost [{ labels: '{alertname="FlowweirRecordsLost"}', value: 1 }] }
      - { expr: *firing, eval_time: 35m, exp_samples: *lost }

  - name: FlowweirLagGrowing ignores a small lag and a backlog that shrinks
    interval: 1m
    input_series:
      - *up
      - { series: 'flowweir_source_lag_messages{instance="grows"}', values: 0+5000x20 }
      - { series: 'flowweir_source_lag_messages{instance="small"}', values: 0+100x20 }
      - { series: 'flowweir_source_lag_messages{instance="shrinks"}', values: 900000-5000x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="FlowweirLagGrowing", instance="grows"}', value: 1 }]

  - name: FlowweirRecordsLost fires on a loss, then clears
    interval: 1m
    input_series:
      - *up
      - { series: flowweir_source_deleted_total, values: 0x5 700x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m }
      - { expr: *firing, eval_time: 7m, exp_samples: [{ labels: '{alertname="FlowweirRecordsLost"}', value: 1 }] }
      - { expr: *firing, eval_time: 25m }

  - name: FlowweirRejectionsRising adds up the reasons, and ignores a trickle
    interval: 1m
    input_series:
      - *up
      - { series: flowweir_flows_total, values: 0+1000x40 }
      - { series: 'flowweir_rejected_total{reason="bad_json"}', values: 0+1x20 28+8x19 }
      - { series: 'flowweir_rejected_total{reason="bad_time"}', values: 0x20 8+8x19 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m }
      - { expr: *firing, eval_time: 37m, exp_samples: [{ labels: '{alertname="FlowweirRejectionsRising"}', value: 1 }] }

  - name: FlowweirRejectionsRising fires when nothing is accepted
    interval: 1m
    input_series:
      - *up
      - { series: flowweir_flows_total, values: 0x20 }
      - { series: 'flowweir_rejected_total{reason="unknown_format"}', values: 0+5x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 13m, exp_samples: [{ labels: '{alertname="FlowweirRejectionsRising"}', value: 1 }] }

  - name: FlowweirAlertSurge ignores a first start, a rise in traffic and a handful of alerts
    interval: 1m
    input_series:
      - *up
      - { series: 'flowweir_flows_total{instance="a"}', values: 0+10000x90 }
      - { series: 'flowweir_alerts_total{instance="a", detector="model"}', values: 0+50x80 5000+1000x9 }
      - { series: 'flowweir_alerts_total{instance="a", detector="rare"}', values: 0x80 2+2x9 }
      - { series: 'flowweir_flows_total{instance="busy"}', values: 0+10000x80 1000000+200000x9 }
      - { series: 'flowweir_alerts_total{instance="busy", detector="model"}', values: 0+50x80 5000+1000x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m }
      - { expr: *firing, eval_time: 80m }
      - expr: *firing
        eval_time: 87m
        exp_samples: [{ labels: '{alertname="FlowweirAlertSurge", instance="a", detector="model"}', value: 1 }]

  - name: FlowweirNotificationsStuck waits out a short outage
    interval: 1m
    input_series:
      - *up
      - { series: 'flowweir_notifications_queued{receiver="webhook"}', values: 0 2x5 0 1x15 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m }
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="FlowweirNotificationsStuck", receiver="webhook"}', value: 1 }]

  - name: FlowweirReloadRefused lasts until a reload works
    interval: 1m
    input_series:
      - *up
      - { series: flowweir_last_reload_successful, values: 1 0 0 1 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [{ labels: '{alertname="FlowweirReloadRefused"}', value: 1 }] }
      - { expr: *firing, eval_time: 3m }

  - name: FlowweirDrift names the feature, and ignores learning, a usual spread and a short burst
    interval: 1m
    input_series:
      - *up
      - { series: 'flowweir_drift_site_ks{feature="bytes_fwd"}', values: 0.5x30 }
      - { series: 'flowweir_drift_site_limit{feature="bytes_fwd"}', values: 0.6x30 }
      - { series: 'flowweir_drift_site_ks{feature="duration"}', values: NaN NaN NaN NaN NaN NaN NaN NaN 0.1 0.1 0.6x2 0.1x6 0.3x10 }
      - { series: 'flowweir_drift_site_limit{feature="duration"}', values: NaN NaN NaN NaN NaN NaN NaN NaN 0.15x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 7m }
      - { expr: *firing, eval_time: 12m }
      - expr: *firing
        eval_time: 26m
        exp_samples: [{ labels: '{alertname="FlowweirDrift", feature="duration"}', value: 1 }]

  - name: FlowweirModelReferenceDrift ignores the training reference and the shipped model
    interval: 1m
    input_series:
      - *up
      - { series: 'flowweir_drift_ks_mean{instance="own"}', values: 0.6x30 }
      - { series: 'flowweir_drift_benign_ks_mean{instance="own"}', values: 0.2x9 0.3x10 }
      - { series: 'flowweir_model_info{instance="own", name="site"}', values: 1x30 }
      - { series: 'flowweir_drift_benign_ks_mean{instance="new"}', values: 0.4x30 }
      - { series: 'flowweir_model_info{instance="new", name="shipped"}', values: 1x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 18m
        exp_samples: [{ labels: '{alertname="FlowweirModelReferenceDrift", instance="own"}', value: 1 }]

  - name: FlowweirModelMisfit is one signal
    interval: 1m
    input_series:
      - *up
      - { series: flowweir_model_misfit, values: 0x5 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 7m }
      - { expr: *firing, eval_time: 13m, exp_samples: [{ labels: '{alertname="FlowweirModelMisfit"}', value: 1 }] }

  - name: FlowweirFalseAlarmsOverBudget needs enough benign labels, and fresh ones
    interval: 1m
    input_series:
      - *up
      - { series: 'flowweir_false_alarm_rate{instance="a"}', values: 0.005x9 0.03x40 }
      - { series: 'flowweir_window_labelled_flows{instance="a", outcome="tn"}', values: 5000x50 }
      - { series: 'flowweir_labelled_flows_total{instance="a", outcome="tn"}', values: 5000+100x20 7000x30 }
      - { series: 'flowweir_false_alarm_rate{instance="few"}', values: 0.5x50 }
      - { series: 'flowweir_window_labelled_flows{instance="few", outcome="tp"}', values: 5000x50 }
      - { series: 'flowweir_window_labelled_flows{instance="few", outcome="tn"}', values: 1+1x50 }
      - { series: 'flowweir_labelled_flows_total{instance="few", outcome="tn"}', values: 1+1x50 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="FlowweirFalseAlarmsOverBudget", instance="a"}', value: 1 }]
      - { expr: *firing, eval_time: 40m }
