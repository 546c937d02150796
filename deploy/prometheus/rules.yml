# Every rule has a case that fires and one that stays quiet in rules.test.yml.
groups:
  - name: flowweir-running
    rules:
      - alert: FlowweirDown
        expr: up{job="flowweir"} == 0 or absent(up{job="flowweir"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape flowweir.
          action: Read the daemon's log and start it again. If it runs, check its listen address against the scrape job.

      - alert: FlowweirBrokerDown
        expr: flowweir_source_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: flowweir cannot reach Kafka, so no flow is scored.
          action: Check the broker, then the daemon's log for network, TLS or SASL errors. It resumes by itself.

      # Counts flows, not the last record's age: that is absent if the sensor has never sent one.
      - alert: FlowweirSensorSilent
        expr: |
          rate(flowweir_flows_total[5m]) == 0 and flowweir_source_up == 1
          unless (flowweir_source_lag_messages > 0 and ignoring (scored_topic) flowweir_correlator_info)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Kafka answers, but flowweir has scored no flow for over 10 minutes.
          action: Check that the sensor runs and writes to the daemon's topic. If it does, look at rejections and /healthz.

      # One partition without a scorer holds up the merge of all.
      - alert: FlowweirScorersStalled
        expr: |
          flowweir_source_lag_messages > 0 and rate(flowweir_flows_total[2m]) == 0 and flowweir_source_up == 1
          and ignoring (scored_topic) flowweir_correlator_info
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The correlator waits for {{ $value | humanize }} messages that no scorer hands over.
          action: Start a scorer, or read the scorers' logs. They need the correlator's topic, group and scored_topic.

      - alert: FlowweirScorerRefused
        expr: rate(flowweir_refused_flows_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A scorer has another model, so the correlator scores its flows again.
          action: The correlator's log names both models. Give every process the same bundle, and send each SIGHUP.

      - alert: FlowweirLagGrowing
        expr: flowweir_source_lag_messages > 10000 and deriv(flowweir_source_lag_messages[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: flowweir is {{ $value | humanize }} messages behind, and losing ground.
          action: If its CPU or a scorer's is near one core, add scorers or split the site. If not, check its disk and outputs.

      - alert: FlowweirRecordsLost
        expr: increase(flowweir_gap_messages_total[15m]) > 0 or increase(flowweir_source_deleted_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Kafka deleted about {{ $value | humanize }} messages before flowweir read them.
          action: Lengthen the topic's retention, and run `flowweir scan` on the sensor's own logs of that period.

      - alert: FlowweirRejectionsRising
        expr: |
          sum without (reason) (rate(flowweir_rejected_total[5m]))
            / (sum without (reason) (rate(flowweir_rejected_total[5m])) + rate(flowweir_flows_total[5m]))
            > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: flowweir rejects {{ $value | humanizePercentage }} of its records.
          action: Read the reasons in rejected.jsonl or the flowweir.rejected topic. A sensor's format may have changed.

  - name: flowweir-findings
    rules:
      # Alerts per flow, since alerts per second also rise each morning and while a backlog is read.
      - alert: FlowweirAlertSurge
        expr: |
          (
            rate(flowweir_alerts_total[5m]) / ignoring (detector) group_left rate(flowweir_flows_total[5m])
              > 5 * rate(flowweir_alerts_total[1h] offset 15m)
                / ignoring (detector) group_left rate(flowweir_flows_total[1h] offset 15m)
          )
          and increase(flowweir_alerts_total[5m]) > 100
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: >-
            The {{ $labels.detector }} detector alerts on {{ $value | humanizePercentage }} of flows,
            over five times its earlier share.
          action: Run `flowweir incidents`. A few sources suggest an attack; many, with drift, suggest a changed network.

  - name: flowweir-operation
    rules:
      - alert: FlowweirNotificationsStuck
        expr: flowweir_notifications_queued > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Notifications to {{ $labels.receiver }} have not gone through for 10 minutes.
          action: Read the reason in the daemon's log, and check the receiver. They are kept and sent when it answers.

      - alert: FlowweirReloadRefused
        expr: flowweir_last_reload_successful == 0
        labels: { severity: warning }
        annotations:
          summary: flowweir refused a new config or model, and runs on with the old ones.
          action: Read the reason in the daemon's log, mend it, and send SIGHUP again. A restart now might fail.

  # No rule looks at all training rows: a healthy network looks nothing like a set that is half attacks.
  - name: flowweir-trust
    rules:
      - alert: FlowweirDrift
        expr: flowweir_drift_site_ks > flowweir_drift_site_limit
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The feature {{ $labels.feature }} has left this site's baseline (KS {{ $value | printf "%.2f" }}).
          action: >-
            Run `flowweir incidents` first, since a large attack moves KS too. Then run `flowweir check`, in case
            a sensor changed a unit. If the network has changed, run `flowweir calibrate` on its recent flows.

      # The shipped model's reference is other people's networks, so it always differs.
      - alert: FlowweirModelReferenceDrift
        expr: flowweir_drift_benign_ks_mean > 0.25 unless on (job, instance) flowweir_model_info{name="shipped"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Traffic no longer looks like the model's benign reference (mean KS {{ $value | printf "%.2f" }}).
          action: Unless an attack explains it, run `flowweir calibrate` or `flowweir train` on recent flows, and reload.

      - alert: FlowweirModelMisfit
        expr: flowweir_model_misfit == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The model does not fit this network; over a quarter of conversations pass its frozen threshold.
          action: Run with `--threshold budget` for now, then run `flowweir calibrate` or `flowweir train` on your flows.

      # The gauge keeps its last value when labels stop, and a rate over a few flows is noise.
      - alert: FlowweirFalseAlarmsOverBudget
        expr: |
          flowweir_false_alarm_rate > 0.01
          and sum without (outcome) (flowweir_window_labelled_flows{outcome=~"fp|tn"}) >= 500
          and sum without (outcome) (rate(flowweir_labelled_flows_total{outcome=~"fp|tn"}[15m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The model alerts on {{ $value | humanizePercentage }} of benign flows; the budget is 1%.
          action: Check the labels, then run `flowweir train` on this network's labelled flows and use that bundle.
