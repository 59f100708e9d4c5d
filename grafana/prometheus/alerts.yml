# tests/grafana/alert_tests.yml shows each of these firing, and staying quiet.
groups:
  # For streams that accuracy does not fit, which are those that report a prevalence. A score from
  # a few dozen rare events is noisy, so each is compared with a margin that is made of its error.
  - name: granulo-ranking
    interval: 1m
    rules:
      - record: stream:granulo_auc_error:max
        expr: |
          max by (stream) (granulo_auc_error and on (stream, model) granulo_published)
            and on (stream) granulo_prevalence_ratio

      - record: stream:granulo_auc:min
        expr: |
          min by (stream) (granulo_auc and on (stream, model) granulo_published)
            and on (stream) stream:granulo_auc_error:max < 0.07

      - record: stream:granulo_average_precision:min
        expr: |
          min by (stream) (granulo_average_precision and on (stream, model) granulo_published)
            and on (stream) stream:granulo_auc:min

      - record: stream:granulo_decision_recall_ratio:min
        expr: |
          min by (stream) (granulo_decision_recall_ratio and on (stream, model) granulo_published)
            and on (stream) stream:granulo_auc:min

      - alert: GranuloAucFell
        expr: |
          stream:granulo_auc:min
            < quantile_over_time(0.5, stream:granulo_auc:min[14d])
              - 0.05 - 2.5 * stream:granulo_auc_error:max
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The AUC of {{ $labels.stream }} has fallen to {{ $value | printf "%.2f" }}.
          description: >-
            The model ranks the class that matters much worse than it usually does, though its
            accuracy may not have moved. `granulo tail alerts --stream NAME` says whether features
            moved. If the labels were wrong, pause the stream and roll it back.

      - alert: GranuloAucNearChance
        expr: stream:granulo_auc:min < 0.6 - stream:granulo_auc_error:max
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The published model of {{ $labels.stream }} ranks little better than guessing.
          description: >-
            Check that labels meet the right events, and that the features that told the classes
            apart still come. If a challenger does better in `granulo streams`, promote it.

      - alert: GranuloAveragePrecisionFell
        expr: |
          stream:granulo_average_precision:min
            < quantile_over_time(0.5, stream:granulo_average_precision:min[14d]) / 2
              - stream:granulo_auc_error:max
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The average precision of {{ $labels.stream }} is below half of its usual level.
          description: >-
            The events that are ranked highest have the class less often. If its share has fallen
            too, that may be all. Otherwise `granulo tail alerts --stream NAME` says what moved.

      - alert: GranuloRecallFell
        expr: |
          stream:granulo_decision_recall_ratio:min
            < quantile_over_time(0.5, stream:granulo_decision_recall_ratio:min[14d]) / 2
              - stream:granulo_auc_error:max
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} catches less than half as much as it usually does.
          description: >-
            If the AUC has held, the ranking is sound and the decision no longer fits: choose
            another decision.threshold or decision.share from a recent backtest.

  - name: granulo-models
    rules:
      - alert: GranuloAccuracyBelowBaseline
        # It leaves out the streams that the rules above judge, unless they have no probabilities.
        expr: |
          min by (stream) (granulo_accuracy_ratio and on (stream, model) granulo_published)
            < max by (stream) (granulo_accuracy_ratio{model=~"majority|no_change"}) - 0.02
          and on (stream) sum by (stream) (increase(granulo_labels_total[15m])) > 0
          unless on (stream) (
            granulo_prevalence_ratio
              and on (stream) (granulo_log_loss and on (stream, model) granulo_published)
          )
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

      - alert: GranuloSourceLagGrowing
        expr: |
          max by (topic) (
            granulo_source_lag_records > 10000 and deriv(granulo_source_lag_records[10m]) > 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Topic {{ $labels.topic }} is being written faster than it is copied.
          description: >-
            One worker copies all the sources, so more workers won't help. Give that one more CPU,
            or split the sources between prefixes. Input is lost once it outlives the retention.

      - alert: GranuloSourceStalled
        expr: |
          max by (topic, partition) (
            granulo_source_lag_records > 0 and increase(granulo_source_offsets_total[5m]) == 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Partition {{ $labels.partition }} of {{ $labels.topic }} has records that are not being copied.
          description: >-
            They get no predictions. The usual cause is a producer's transaction that was left open,
            which `kafka-transactions.sh find-hanging` shows. Otherwise see the worker's log.

      - record: topic:granulo_source_is_active:bool
        expr: sum by (topic) (increase(granulo_source_offsets_total[15m])) > bool 0

      - alert: GranuloSourceSilent
        # Only for a topic that is seldom quiet, and so not for one that is written in daily batches.
        expr: |
          topic:granulo_source_is_active:bool == 0
            and avg_over_time(topic:granulo_source_is_active:bool[7d]) > 0.8
            and sum by (topic) (granulo_source_lag_records) == 0
        labels: {severity: warning}
        annotations:
          summary: Nothing has been sent to {{ $labels.topic }} for 15 minutes.
          description: Granulo has read all that is there. Check what writes to the topic.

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

  - name: granulo-serve
    rules:
      - alert: GranuloServeDown
        # A server that has stopped may also vanish from the targets.
        expr: |
          up{job="granulo-serve"} == 0
          or max by (job) (max_over_time(up{job="granulo-serve"}[1h]))
            unless on (job) up{job="granulo-serve"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A server of predictions can't be reached.
          description: Its last log line gives the cause. The workers learn on without it.

      - alert: GranuloServeStale
        # A saved file only grows older, so this is for servers that follow the workers.
        expr: |
          granulo_serve_model_age_seconds > 300 and (
            granulo_serve_lag_records > 0
            or quantile_over_time(0.1, granulo_serve_model_age_seconds[1d]) < 10
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Server {{ $labels.instance }} answers from models that are {{ $value | humanizeDuration }} old.
          description: >-
            If its lag is growing, it needs more CPU. Otherwise its log says why it can't read Kafka.

      - alert: GranuloServeErrors
        expr: |
          sum by (instance) (rate(granulo_serve_requests_total{status!="200"}[5m]))
            > 0.05 * sum by (instance) (rate(granulo_serve_requests_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Server {{ $labels.instance }} fails or refuses over 5% of its requests.
          description: >-
            The health dashboard has the statuses, and each answer's body gives the cause. A 500 is
            also in the server's log.

      - alert: GranuloServeSlow
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(granulo_serve_seconds_bucket[5m])))
            > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Server {{ $labels.instance }} takes over 100 ms for more than 1% of its requests.
          description: Give it a core of its own, add servers, or send shorter lists of events.

      - alert: GranuloServeDisagrees
        expr: increase(granulo_serve_disagreements_total[1h]) > 2
        labels: {severity: warning}
        annotations:
          summary: Server {{ $labels.instance }} keeps getting other results than the workers.
          description: >-
            It loads their checkpoint again each time. Check that both run the same release.
