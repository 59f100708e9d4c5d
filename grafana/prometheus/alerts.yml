# tests/grafana/alert_tests.yml shows each of these firing, and staying quiet.
groups:
  - name: granulo-models
    rules:
      - alert: GranuloAccuracyBelowBaseline
        expr: |
          min by (stream) (granulo_accuracy_ratio and on (stream, model) granulo_published)
            < max by (stream) (granulo_accuracy_ratio{model=~"majority|no_change"}) - 0.02
          and on (stream) sum by (stream) (increase(granulo_labels_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The published model of {{ $labels.stream }} is worse than a baseline.
          description: >-
            If a challenger does better in `granulo streams`, promote it. If a drift or an outlier
            surge came first, check that the features still mean what they did. Where labels come
            in long runs, repeating the last one is hard to beat, and this may be normal.

      - alert: GranuloDrift
        expr: |
          sum by (stream, signal) (
            increase(granulo_drifts_total[10m]) and on (stream, model) granulo_published
          ) > 0
        labels: {severity: info}
        annotations:
          summary: Stream {{ $labels.stream }} has drifted, by its {{ $labels.signal }} signal.
          description: >-
            `granulo tail alerts --stream NAME` says which features moved. The model adapts by
            itself as labels come. Act if the change is a fault upstream, such as a new unit.

      - alert: GranuloOutlierSurge
        expr: |
          max by (stream) (sum by (stream, model) (increase(granulo_outliers_total[5m])))
            > 20 + 0.0035 * sum by (stream) (increase(granulo_events_total[5m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} has far more outliers than the usual 0.2%.
          description: >-
            `granulo tail alerts --stream NAME` names the features behind each flag. The usual
            causes are a broken sensor, a changed unit, or a new kind of event.

      - alert: GranuloLabelsStopped
        expr: |
          sum by (stream) (increase(granulo_labels_total[1h])) == 0
          and sum by (stream) (increase(granulo_events_total[1h])) > 0
          and sum by (stream) (increase(granulo_labels_total[1d])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} has had events but no label for an hour.
          description: >-
            The model has stopped learning, and its accuracy is stale. Check the labels' producer
            and `granulo relay`. If orphans are rising, labels have the wrong key or id. Widen the
            hour in this rule if your labels come in daily batches.

      - alert: GranuloDataQuality
        expr: sum by (stream, problem) (increase(granulo_data_quality_alerts_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} has reported the problem {{ $labels.problem }}.
          description: >-
            `granulo tail alerts --stream NAME` has a message that says what to check or set.

      - alert: GranuloFeatureStillBroken
        expr: sum by (stream) (granulo_broken_features) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} has had a broken feature for an hour.
          description: >-
            `granulo tail alerts --stream NAME` has the alert from when it broke. Fix what sends
            it. If it is gone for good, this ends by itself after a week or two.

      - alert: GranuloStillPaused
        expr: sum by (stream) (granulo_paused) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} has not been learning for a day.
          description: Once its labels are sound again, run `granulo resume NAME`.

      - alert: GranuloLearningFromASample
        expr: min by (stream) (granulo_sampled_ratio) < 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the events of {{ $labels.stream }} can wait for a label.
          description: >-
            The sample is unbiased, but the model learns more slowly. Divide budgets.waiting_events
            and budgets.waiting_bytes by that share. If some labels never come, set labels.wait.

  - name: granulo-pipeline
    rules:
      - alert: GranuloLagGrowing
        expr: |
          max by (partition) (granulo_lag_records > 10000 and deriv(granulo_lag_records[10m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Partition {{ $labels.partition }} is falling behind.
          description: >-
            Add workers, up to one for each partition. If one stream fills a worker, drop its
            challengers or lower its budget. Input is lost once it outlives the topic's retention.

      - alert: GranuloCheckpointsStalled
        expr: granulo_checkpoint_age_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} has work that it has not stored for five minutes.
          description: >-
            Nothing is lost, but a crash would repeat that work. Check the brokers of the changelog
            topic, and whether the group keeps rebalancing. A restart is safe.

      - alert: GranuloDeadLetters
        expr: sum by (cause) (increase(granulo_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Records are being refused as {{ $labels.cause }}.
          description: >-
            `granulo tail dead-letters` names the field or the limit. Fix the producer or raise the
            limit, and then send the records again from their `value_base64`.

      - alert: GranuloRecordsTeachNothing
        expr: sum by (problem) (increase(granulo_partition_alerts_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Many records reach no model, and were reported as {{ $labels.problem }}.
          description: >-
            Their keys name no stream, or they are refused. `granulo tail alerts` has a message
            that says what to check or set.

      - alert: GranuloInputLost
        # A worker that starts late counts the loss before its first scrape.
        expr: |
          increase(granulo_expired_offsets_total[1h]) > 0
          or granulo_expired_offsets_total > 0
            and on (instance) time() - process_start_time_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted input before worker {{ $labels.instance }} had read it.
          description: >-
            Those events get no prediction, and are not learned. The worker's log says which. Raise
            the topic's retention, and add workers if the lag had been growing.

      - alert: GranuloWorkerDown
        expr: up{job="granulo"} == 0 or absent(up{job="granulo"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker can't be reached.
          description: >-
            Its last log line gives the cause and the fix. Other workers take over its partitions;
            with none, events wait in Kafka, and are served when one starts.
