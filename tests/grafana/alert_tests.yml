# For `promtool test rules`. Each test has a series that must fire and others that must not.
rule_files: [../../grafana/prometheus/alerts.yml]
tests:
  - name: accuracy below baseline
    interval: 1m
    input_series:
      - {series: 'granulo_published{stream="bad", model="m"}', values: 1x40}
      - {series: 'granulo_accuracy_ratio{stream="bad", model="m"}', values: 0.6x40}
      - {series: 'granulo_accuracy_ratio{stream="bad", model="no_change"}', values: 0.8x40}
      - {series: 'granulo_labels_total{stream="bad"}', values: 0+9x40}
      - {series: 'granulo_published{stream="good", model="m"}', values: 1x40}
      - {series: 'granulo_accuracy_ratio{stream="good", model="m"}', values: 0.9x40}
      - {series: 'granulo_accuracy_ratio{stream="good", model="challenger"}', values: 0.1x40}
      - {series: 'granulo_accuracy_ratio{stream="good", model="majority"}', values: 0.8x40}
      - {series: 'granulo_labels_total{stream="good"}', values: 0+9x40}
      - {series: 'granulo_published{stream="decision", model="m"}', values: 1x40}
      - {series: 'granulo_accuracy_ratio{stream="decision", model="m"}', values: 0.9x40}
      - {series: 'granulo_accuracy_ratio{stream="decision", model="majority"}', values: 0.99x40}
      - {series: 'granulo_labels_total{stream="decision"}', values: 0+9x40}
      - {series: 'granulo_prevalence_ratio{stream="decision"}', values: 0.01x40}
      - {series: 'granulo_published{stream="no probabilities", model="m"}', values: 1x40}
      - {series: 'granulo_accuracy_ratio{stream="no probabilities", model="m"}', values: 0.9x40}
      - {series: 'granulo_accuracy_ratio{stream="no probabilities", model="majority"}', values: 0.99x40}
      - {series: 'granulo_labels_total{stream="no probabilities"}', values: 0+9x40}
      - {series: 'granulo_prevalence_ratio{stream="no probabilities"}', values: 0.01x40}
      - {series: 'granulo_log_loss{stream="decision", model="m"}', values: 0.05x40}
      - {series: 'granulo_published{stream="old replay", model="m"}', values: 1x40}
      - {series: 'granulo_accuracy_ratio{stream="old replay", model="m"}', values: 0.6x40}
      - {series: 'granulo_accuracy_ratio{stream="old replay", model="majority"}', values: 0.8x40}
      - {series: 'granulo_labels_total{stream="old replay"}', values: 9x40}
    promql_expr_test:
      - {eval_time: 10m, expr: &accuracy 'count by (stream) (ALERTS{alertname="GranuloAccuracyBelowBaseline", alertstate="firing"})'}
      - {eval_time: 30m, expr: *accuracy, exp_samples: [{labels: '{stream="bad"}', value: 1}, {labels: '{stream="no probabilities"}', value: 1}]}

  - name: drift
    interval: 1m
    input_series:
      - {series: 'granulo_published{stream="s", model="m"}', values: 1x40}
      - {series: 'granulo_drifts_total{stream="s", model="m", signal="error"}', values: 0x10 1x30}
      - {series: 'granulo_drifts_total{stream="s", model="challenger", signal="error"}', values: 0+1x40}
    promql_expr_test:
      - {eval_time: 9m, expr: &drift 'count by (stream) (ALERTS{alertname="GranuloDrift", alertstate="firing"})'}
      - {eval_time: 12m, expr: *drift, exp_samples: [{labels: '{stream="s"}', value: 1}]}
      - {eval_time: 30m, expr: *drift}

  - name: outlier surge
    interval: 1m
    input_series:
      - {series: 'granulo_events_total{stream="s"}', values: 0+1000x40}
      - {series: 'granulo_outliers_total{stream="s", model="m"}', values: 0+2x20 70+30x20}
      - {series: 'granulo_events_total{stream="slow"}', values: 0+1x40}
      - {series: 'granulo_outliers_total{stream="slow", model="m"}', values: 0+1x40}
    promql_expr_test:
      - {eval_time: 19m, expr: &surge 'count by (stream) (ALERTS{alertname="GranuloOutlierSurge", alertstate="firing"})'}
      - {eval_time: 30m, expr: *surge, exp_samples: [{labels: '{stream="s"}', value: 1}]}

  - name: labels stopped
    interval: 1m
    input_series:
      - {series: 'granulo_events_total{stream="s"}', values: 0+100x120}
      - {series: 'granulo_labels_total{stream="s"}', values: 0+100x20 2000x100}
      - {series: 'granulo_events_total{stream="never labelled"}', values: 0+100x120}
      - {series: 'granulo_labels_total{stream="never labelled"}', values: 0x120}
      - {series: 'granulo_events_total{stream="ended"}', values: 0+100x20 2000x100}
      - {series: 'granulo_labels_total{stream="ended"}', values: 0+100x20 2000x100}
    promql_expr_test:
      - {eval_time: 70m, expr: &labels 'count by (stream) (ALERTS{alertname="GranuloLabelsStopped", alertstate="firing"})'}
      - {eval_time: 100m, expr: *labels, exp_samples: [{labels: '{stream="s"}', value: 1}]}

  - name: data quality
    interval: 1m
    input_series:
      - {series: 'granulo_data_quality_alerts_total{stream="s", problem="one_class"}', values: 0x10 1x90}
      - {series: 'granulo_data_quality_alerts_total{stream="s", problem="no_labels"}', values: 0x100}
    promql_expr_test:
      - {eval_time: 9m, expr: &quality 'count by (problem) (ALERTS{alertname="GranuloDataQuality", alertstate="firing"})'}
      - {eval_time: 12m, expr: *quality, exp_samples: [{labels: '{problem="one_class"}', value: 1}]}
      - {eval_time: 90m, expr: *quality}

  - name: feature still broken
    interval: 1m
    input_series:
      - {series: 'granulo_broken_features{stream="s"}', values: 0x10 1x90}
      - {series: 'granulo_broken_features{stream="fixed"}', values: 1x30 0x70}
    promql_expr_test:
      - {eval_time: 60m, expr: &broken 'count by (stream) (ALERTS{alertname="GranuloFeatureStillBroken", alertstate="firing"})'}
      - {eval_time: 80m, expr: *broken, exp_samples: [{labels: '{stream="s"}', value: 1}]}

  - name: still paused
    interval: 5m
    input_series:
      - {series: 'granulo_paused{stream="s"}', values: 1x300}
      - {series: 'granulo_paused{stream="resumed"}', values: 1x200 0x100}
    promql_expr_test:
      - {eval_time: 23h, expr: &paused 'count by (stream) (ALERTS{alertname="GranuloStillPaused", alertstate="firing"})'}
      - {eval_time: 25h, expr: *paused, exp_samples: [{labels: '{stream="s"}', value: 1}]}

  - name: input lost
    interval: 1m
    input_series:
      - {series: 'granulo_expired_offsets_total{instance="running"}', values: 0x70 12x130}
      - {series: 'granulo_expired_offsets_total{instance="started late"}', values: _x70 12x130}
      - {series: 'process_start_time_seconds{instance="started late"}', values: _x70 4200x130}
      - {series: 'granulo_expired_offsets_total{instance="well"}', values: 0x200}
    promql_expr_test:
      - {eval_time: 65m, expr: &lost 'count by (instance) (ALERTS{alertname="GranuloInputLost", alertstate="firing"})'}
      - eval_time: 80m
        expr: *lost
        exp_samples: [{labels: '{instance="running"}', value: 1}, {labels: '{instance="started late"}', value: 1}]
      - {eval_time: 190m, expr: *lost}

  - name: learning from a sample
    interval: 1m
    input_series:
      - {series: 'granulo_sampled_ratio{stream="s"}', values: 0.25x40}
      - {series: 'granulo_sampled_ratio{stream="all fit"}', values: 1x40}
    promql_expr_test:
      - {eval_time: 10m, expr: &sample 'count by (stream) (ALERTS{alertname="GranuloLearningFromASample", alertstate="firing"})'}
      - {eval_time: 20m, expr: *sample, exp_samples: [{labels: '{stream="s"}', value: 1}]}

  - name: lag growing
    interval: 1m
    input_series:
      - {series: 'granulo_lag_records{partition="0"}', values: 0+2000x40}
      - {series: 'granulo_lag_records{partition="1"}', values: 900000-2000x40}
      - {series: 'granulo_lag_records{partition="2"}', values: 0+10x40}
    promql_expr_test:
      - {eval_time: 10m, expr: &lag 'count by (partition) (ALERTS{alertname="GranuloLagGrowing", alertstate="firing"})'}
      - {eval_time: 30m, expr: *lag, exp_samples: [{labels: '{partition="0"}', value: 1}]}

  - name: checkpoints stalled
    interval: 1m
    input_series:
      - {series: 'granulo_checkpoint_age_seconds{instance="stuck"}', values: 0+60x20}
      - {series: 'granulo_checkpoint_age_seconds{instance="busy"}', values: 4x20}
    promql_expr_test:
      - {eval_time: 4m, expr: &stalled 'count by (instance) (ALERTS{alertname="GranuloCheckpointsStalled", alertstate="firing"})'}
      - {eval_time: 10m, expr: *stalled, exp_samples: [{labels: '{instance="stuck"}', value: 1}]}

  - name: dead letters
    interval: 1m
    input_series:
      - {series: 'granulo_dead_letters_total{cause="malformed"}', values: 0x10 3x30}
      - {series: 'granulo_dead_letters_total{cause="over_limit"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 12m, expr: &dead 'count by (cause) (ALERTS{alertname="GranuloDeadLetters", alertstate="firing"})', exp_samples: [{labels: '{cause="malformed"}', value: 1}]}
      - {eval_time: 30m, expr: *dead}

  - name: records that teach nothing
    interval: 1m
    input_series:
      - {series: 'granulo_partition_alerts_total{problem="keys"}', values: 0x10 1x90}
      - {series: 'granulo_partition_alerts_total{problem="refused"}', values: 0x100}
    promql_expr_test:
      - {eval_time: 12m, expr: &strays 'count by (problem) (ALERTS{alertname="GranuloRecordsTeachNothing", alertstate="firing"})', exp_samples: [{labels: '{problem="keys"}', value: 1}]}
      - {eval_time: 80m, expr: *strays}

  - name: worker down
    interval: 1m
    input_series:
      - {series: 'up{job="granulo", instance="a"}', values: 1x5 0 1x5 0x7 stale}
    promql_expr_test:
      - {eval_time: 7m, expr: &down 'count by (instance) (ALERTS{alertname="GranuloWorkerDown", alertstate="firing"})'}
      - {eval_time: 18m, expr: *down, exp_samples: [{labels: '{instance="a"}', value: 1}]}
      - {eval_time: 30m, expr: *down, exp_samples: [{labels: '{}', value: 1}]}

  - name: ranking
    interval: 1m
    input_series:
      - {series: 'granulo_published{stream="fell", model="m"}', values: 1x60}
      - {series: 'granulo_prevalence_ratio{stream="fell"}', values: 0.01x60}
      - {series: 'granulo_auc_error{stream="fell", model="m"}', values: 0.03x60}
      - {series: 'granulo_auc{stream="fell", model="m"}', values: 0.9x39 0.5x20}
      - {series: 'granulo_average_precision{stream="fell", model="m"}', values: 0.4x39 0.01x20}
      - {series: 'granulo_decision_recall_ratio{stream="fell", model="m"}', values: 0.6x39 0x20}
      - {series: 'granulo_published{stream="wavers", model="m"}', values: 1x60}
      - {series: 'granulo_prevalence_ratio{stream="wavers"}', values: 0.01x60}
      - {series: 'granulo_auc_error{stream="wavers", model="m"}', values: 0.03x60}
      - {series: 'granulo_auc{stream="wavers", model="m"}', values: 0.9x39 0.8x20}
      - {series: 'granulo_average_precision{stream="wavers", model="m"}', values: 0.4x39 0.25x20}
      - {series: 'granulo_decision_recall_ratio{stream="wavers", model="m"}', values: 0.6x39 0.4x20}
      - {series: 'granulo_published{stream="few rare", model="m"}', values: 1x60}
      - {series: 'granulo_prevalence_ratio{stream="few rare"}', values: 0.01x60}
      - {series: 'granulo_auc_error{stream="few rare", model="m"}', values: 0.1x60}
      - {series: 'granulo_auc{stream="few rare", model="m"}', values: 0.9x39 0.4x20}
      - {series: 'granulo_published{stream="balanced", model="m"}', values: 1x60}
      - {series: 'granulo_auc_error{stream="balanced", model="m"}', values: 0.01x60}
      - {series: 'granulo_auc{stream="balanced", model="m"}', values: 0.9x39 0.5x20}
    promql_expr_test:
      - {eval_time: 42m, expr: &aucfell 'count by (stream) (ALERTS{alertname="GranuloAucFell", alertstate="firing"})'}
      - {eval_time: 58m, expr: *aucfell, exp_samples: [{labels: '{stream="fell"}', value: 1}]}
      - {eval_time: 42m, expr: &aucnearchance 'count by (stream) (ALERTS{alertname="GranuloAucNearChance", alertstate="firing"})'}
      - {eval_time: 58m, expr: *aucnearchance, exp_samples: [{labels: '{stream="fell"}', value: 1}]}
      - {eval_time: 42m, expr: &averageprecisionfell 'count by (stream) (ALERTS{alertname="GranuloAveragePrecisionFell", alertstate="firing"})'}
      - {eval_time: 58m, expr: *averageprecisionfell, exp_samples: [{labels: '{stream="fell"}', value: 1}]}
      - {eval_time: 42m, expr: &recallfell 'count by (stream) (ALERTS{alertname="GranuloRecallFell", alertstate="firing"})'}
      - {eval_time: 58m, expr: *recallfell, exp_samples: [{labels: '{stream="fell"}', value: 1}]}

  - name: sources
    interval: 1m
    input_series:
      - {series: 'granulo_source_lag_records{topic="well"}', values: 50x240}
      - {series: 'granulo_source_offsets_total{topic="well"}', values: 0+100x240}
      - {series: 'granulo_source_lag_records{topic="behind"}', values: 0+2000x240}
      - {series: 'granulo_source_offsets_total{topic="behind"}', values: 0+100x240}
      - {series: 'granulo_source_lag_records{topic="stuck"}', values: 0x179 5x60}
      - {series: 'granulo_source_offsets_total{topic="stuck"}', values: 0+100x180 18000x60}
      - {series: 'granulo_source_lag_records{topic="silent"}', values: 0x240}
      - {series: 'granulo_source_offsets_total{topic="silent"}', values: 0+100x180 18000x60}
      - {series: 'granulo_source_lag_records{topic="batches"}', values: 0x240}
      - {series: 'granulo_source_offsets_total{topic="batches"}', values: 0x59 900x59 1800x59 2700x60}
    promql_expr_test:
      - {eval_time: 10m, expr: &sourcelaggrowing 'count by (topic) (ALERTS{alertname="GranuloSourceLagGrowing", alertstate="firing"})'}
      - {eval_time: 30m, expr: *sourcelaggrowing, exp_samples: [{labels: '{topic="behind"}', value: 1}]}
      - {eval_time: 185m, expr: &sourcestalled 'count by (topic) (ALERTS{alertname="GranuloSourceStalled", alertstate="firing"})'}
      - {eval_time: 195m, expr: *sourcestalled, exp_samples: [{labels: '{topic="stuck"}', value: 1}]}
      - {eval_time: 170m, expr: &sourcesilent 'count by (topic) (ALERTS{alertname="GranuloSourceSilent", alertstate="firing"})'}
      - {eval_time: 200m, expr: *sourcesilent, exp_samples: [{labels: '{topic="silent"}', value: 1}]}

  - name: serve down
    interval: 1m
    input_series:
      - {series: 'up{job="granulo-serve"}', values: _x5 1x5 0x5 1x5 stale}
    promql_expr_test:
      - {eval_time: 4m, expr: &servedown 'count by (job) (ALERTS{alertname="GranuloServeDown", alertstate="firing"})'}
      - {eval_time: 15m, expr: *servedown, exp_samples: [{labels: '{job="granulo-serve"}', value: 1}]}
      - {eval_time: 20m, expr: *servedown}
      - {eval_time: 30m, expr: *servedown, exp_samples: [{labels: '{job="granulo-serve"}', value: 1}]}

  - name: serve unwell
    interval: 1m
    input_series:
      - {series: 'granulo_serve_model_age_seconds{instance="well"}', values: 0x40}
      - {series: 'granulo_serve_model_age_seconds{instance="cut off"}', values: 0x19 60+60x20}
      - {series: 'granulo_serve_model_age_seconds{instance="file"}', values: 0+60x40}
      - {series: 'granulo_serve_model_age_seconds{instance="behind"}', values: 400+60x40}
      - {series: 'granulo_serve_lag_records{instance="behind"}', values: 9000x40}
      - {series: 'granulo_serve_requests_total{instance="well", status="200"}', values: 0+1000x40}
      - {series: 'granulo_serve_requests_total{instance="well", status="422"}', values: 0+5x40}
      - {series: 'granulo_serve_requests_total{instance="bad", status="200"}', values: 0+1000x40}
      - {series: 'granulo_serve_requests_total{instance="bad", status="500"}', values: 0+200x40}
      - {series: 'granulo_serve_seconds_bucket{instance="well", le="0.1"}', values: 0+999x40}
      - {series: 'granulo_serve_seconds_bucket{instance="well", le="1.0"}', values: 0+1000x40}
      - {series: 'granulo_serve_seconds_bucket{instance="well", le="+Inf"}', values: 0+1000x40}
      - {series: 'granulo_serve_seconds_bucket{instance="bad", le="0.1"}', values: 0+900x40}
      - {series: 'granulo_serve_seconds_bucket{instance="bad", le="1.0"}', values: 0+1000x40}
      - {series: 'granulo_serve_seconds_bucket{instance="bad", le="+Inf"}', values: 0+1000x40}
      - {series: 'granulo_serve_disagreements_total{instance="well"}', values: 0x9 1x30}
      - {series: 'granulo_serve_disagreements_total{instance="bad"}', values: 0+1x40}
    promql_expr_test:
      - {eval_time: 35m, expr: &servestale 'count by (instance) (ALERTS{alertname="GranuloServeStale", alertstate="firing"})', exp_samples: [{labels: '{instance="behind"}', value: 1}, {labels: '{instance="cut off"}', value: 1}]}
      - {eval_time: 35m, expr: &serveerrors 'count by (instance) (ALERTS{alertname="GranuloServeErrors", alertstate="firing"})', exp_samples: [{labels: '{instance="bad"}', value: 1}]}
      - {eval_time: 35m, expr: &serveslow 'count by (instance) (ALERTS{alertname="GranuloServeSlow", alertstate="firing"})', exp_samples: [{labels: '{instance="bad"}', value: 1}]}
      - {eval_time: 35m, expr: &servedisagrees 'count by (instance) (ALERTS{alertname="GranuloServeDisagrees", alertstate="firing"})', exp_samples: [{labels: '{instance="bad"}', value: 1}]}
