"""The dashboard: how well the models do, and whether the pipeline keeps up."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from grafana.panels import board, chart, figure, label_variable, rate

STREAM = '{stream=~"$stream"}'
MODELS = '{stream=~"$stream", model!~"majority|no_change"}'
BY_MODEL = "{{stream}}: {{model}}"
LAG = "sum(granulo_lag_records)"


def _latency(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('granulo_latency_seconds_bucket', by='le')})"


def overview() -> Dashboard:
    figures = [
        figure(
            "Accuracy",
            "Over the last 1,000 labelled events, for the weakest model of the chosen streams.",
            "percentunit",
            f"min(granulo_accuracy_ratio{MODELS})",
            colours={None: "text"},
        ),
        figure(
            "Events a second",
            "Events with features that were accepted.",
            "short",
            rate(f"granulo_events_total{STREAM}"),
            colours={None: "text"},
        ),
        figure(
            "Lag",
            "Input records that wait to be processed.",
            "short",
            LAG,
            colours={None: "green", 100_000: "orange"},
        ),
        figure(
            "Dead letters",
            "Records refused in the time shown. `granulo tail dead-letters` gives the reasons.",
            "short",
            "round(sum(increase(granulo_dead_letters_total[$__range])))",
            colours={None: "green", 1: "red"},
        ),
    ]
    correct, scored = (
        rate(f"granulo_{count}_total{STREAM}", by="model") for count in ("correct", "scored")
    )
    accuracy = [
        chart(
            "Accuracy, last 1,000 events",
            "A model is of use when it is above both baselines, majority and no_change.",
            "percentunit",
            {BY_MODEL: f"granulo_accuracy_ratio{STREAM}"},
        ),
        chart(
            "Accuracy now, all chosen streams",
            "The rate of right predictions over the rate of scored ones.",
            "percentunit",
            {"{{model}}": f"{correct} / {scored}"},
        ),
    ]
    models = [
        chart(
            "Granules",
            "The size of each model. It levels off at the budget or below.",
            "short",
            {BY_MODEL: f"granulo_granules{STREAM}"},
        ),
        chart(
            "Outliers a second",
            "Events far from every class.",
            "short",
            {BY_MODEL: rate(f"granulo_outliers_total{STREAM}", by="stream, model")},
        ),
        chart(
            "Events a second",
            "Events with features that were accepted.",
            "short",
            {"{{stream}}": rate(f"granulo_events_total{STREAM}", by="stream")},
        ),
    ]
    pipeline = [
        chart(
            "Lag",
            "Input records that wait to be processed.",
            "short",
            {"partition {{partition}}": "max by (partition) (granulo_lag_records)"},
        ),
        chart(
            "Latency",
            "From a record's Kafka timestamp until its outputs are queued for the broker.",
            "s",
            {"median": _latency(0.5), "99th percentile": _latency(0.99)},
        ),
        chart(
            "Dead letters a second",
            "Records refused, by cause.",
            "short",
            {"{{cause}}": rate("granulo_dead_letters_total", by="cause")},
        ),
    ]
    dashboard = board("granulo", "Granulo", [figures, accuracy, models, pipeline])
    return dashboard.with_variable(label_variable("stream", "granulo_events_total"))
