"""The dashboard of model quality, by stream and model."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard

from grafana.panels import DATA_SOURCE, Panel, board, chart, figure, label_variable, rate

STREAM = '{stream=~"$stream"}'
MODEL = '{stream=~"$stream", model=~"$model"}'
MODEL_OR_BASELINE = '{stream=~"$stream", model=~"$model|majority|no_change"}'
BY_MODEL = "{{stream}}: {{model}}"
PUBLISHED = f"and on (stream, model) granulo_published{STREAM}"
BY_CLASS = "{{stream}}: {{model}}, {{class}}"
# A worker reports a prevalence only for a stream that accuracy does not fit.
BY_RANKING = "and on (stream) granulo_prevalence_ratio"
BY_ACCURACY = "unless on (stream) granulo_prevalence_ratio"

ACCURACY = f"min by (stream) (granulo_accuracy_ratio {PUBLISHED})"
BASELINE = 'max by (stream) (granulo_accuracy_ratio{model=~"majority|no_change"})'
EVENTS = rate(f"granulo_events_total{STREAM}", by="stream")
LABELS = rate(f"granulo_labels_total{STREAM}", by="stream")
OUTLIERS = f"max by (stream) ({rate(f'granulo_outliers_total{STREAM}', by='stream, model')})"


def _increase(metric: str, by: str) -> str:
    return f"round(sum by ({by}) (increase({metric}[$__rate_interval])))"


def _weakest(metric: str, streams: str) -> str:
    return f"min({metric} {PUBLISHED} {streams})"


def _fitting_measures() -> list[list[Panel]]:
    """Each stream appears with the measures that fit it, and with no others."""
    figures = [
        figure(
            "Quality",
            "Of the published model, in the weakest stream. A stream with a rare class or a chosen "
            "decision is judged by how it ranks and catches that class, and any other by accuracy.",
            "percentunit",
            {
                "Average precision": _weakest("granulo_average_precision", BY_RANKING),
                "AUC": _weakest("granulo_auc", BY_RANKING),
                "Precision": _weakest("granulo_decision_precision_ratio", BY_RANKING),
                "Recall": _weakest("granulo_decision_recall_ratio", BY_RANKING),
                "Accuracy": _weakest("granulo_accuracy_ratio", BY_ACCURACY),
            },
            colours={None: "text"},
        ),
        figure(
            "Lead over the baselines",
            "In the weakest stream: AUC less 50%, or accuracy less the better baseline's.",
            "percentunit",
            {
                "AUC": f"{_weakest('granulo_auc', BY_RANKING)} - 0.5",
                "Accuracy": f"min({ACCURACY} - {BASELINE} {BY_ACCURACY})",
            },
            colours={None: "red", 0: "green"},
        ),
    ]
    charts = [
        chart(
            "Quality over time",
            "For a rare class or a chosen decision, over about the last 10,000 labels. Guessing "
            "gets an AUC of 50%, and the class's share as its average precision.",
            "percentunit",
            {
                f"{BY_MODEL}, average precision": f"granulo_average_precision{MODEL} {BY_RANKING}",
                f"{BY_MODEL}, AUC": f"granulo_auc{MODEL} {BY_RANKING}",
                "{{stream}}: share of {{class}}": f"granulo_prevalence_ratio{STREAM}",
                f"{BY_MODEL}, accuracy": f"granulo_accuracy_ratio{MODEL} {BY_ACCURACY}",
            },
        ),
        chart(
            "Precision and recall at the decision",
            "How many of the events predicted as the rare or chosen class had it, and how many of "
            "its events were caught. For other streams, the mean recall of their classes.",
            "percentunit",
            {
                f"{BY_CLASS} precision": f"granulo_decision_precision_ratio{MODEL}",
                f"{BY_CLASS} recall": f"granulo_decision_recall_ratio{MODEL}",
                f"{BY_MODEL}, mean recall": f"granulo_balanced_accuracy{MODEL} {BY_ACCURACY}",
            },
        ),
    ]
    return [[*figures], [*charts]]


def quality() -> Dashboard:
    figures, charts = _fitting_measures()
    verdict = [
        figure(
            "Drift alarms",
            "In the time shown. `granulo tail alerts` says what moved.",
            "short",
            f"round(sum(increase(granulo_drifts_total{MODEL}[$__range])))",
            colours={None: "green", 1: "orange"},
        ),
        figure(
            "Broken features",
            "That are missing, stuck or taken over now. `granulo tail alerts` names them.",
            "short",
            f"sum(granulo_broken_features{STREAM})",
            colours={None: "green", 1: "red"},
        ),
        figure(
            "Outliers",
            "The share of events that are flagged, in the stream with most.",
            "percentunit",
            f"max({OUTLIERS} / ({EVENTS} > 0))",
            colours={None: "green", 0.01: "orange"},
        ),
        figure(
            "Label coverage",
            "Labels for each event, in the stream with fewest. With none, accuracy stands still.",
            "percentunit",
            f"min({LABELS} / ({EVENTS} > 0))",
            colours={None: "red", 0.001: "green"},
        ),
    ]
    correct, retracted, scored = (
        rate(f"granulo_{count}_total{MODEL_OR_BASELINE}", by="model")
        for count in ("correct", "retracted", "scored")
    )
    accuracy = [
        chart(
            "Accuracy, last 1,000 events",
            "A model is of use when it is above both baselines, majority and no_change. The "
            "estimate needs no labels, so it is current, but it can't see a change in the concept.",
            "percentunit",
            {
                BY_MODEL: f"granulo_accuracy_ratio{MODEL_OR_BASELINE}",
                f"{BY_MODEL}, estimated": f"granulo_estimated_accuracy{MODEL}",
            },
        ),
        chart(
            "Accuracy now, all chosen streams",
            "The rate of right predictions over the rate of scored ones.",
            "percentunit",
            {"{{model}}": f"({correct} - {retracted}) / {scored}"},
        ),
    ]
    classes = [
        chart(
            "Kappa",
            "Over the last 1,000 events: 0 is no better than guessing, and 1 is no error.",
            "none",
            {BY_MODEL: f"granulo_kappa{MODEL}"},
        ),
        chart(
            "Recall by class",
            "Over the last 1,000 events, for each stream's 20 commonest classes.",
            "percentunit",
            {BY_CLASS: f"granulo_recall_ratio{MODEL}"},
        ),
    ]
    ranking = [
        chart(
            "AUC",
            "How well the probabilities rank the rare class: 0.5 is chance, and 1 is perfect.",
            "none",
            {BY_MODEL: f"granulo_auc{MODEL}"},
        ),
        chart(
            "Average precision",
            "The rare class's precision, averaged over thresholds. Chance gives its share.",
            "none",
            {BY_MODEL: f"granulo_average_precision{MODEL}"},
        ),
        chart(
            "Log loss",
            "How far off the probabilities are. Lower is better.",
            "none",
            {BY_MODEL: f"granulo_log_loss{MODEL}"},
        ),
        chart(
            "Balanced accuracy",
            "The mean of the classes' recalls, over the last 1,000 events.",
            "percentunit",
            {BY_MODEL: f"granulo_balanced_accuracy{MODEL_OR_BASELINE}"},
        ),
    ]
    granules = [
        chart(
            "Granules",
            "The size of each model. It levels off at the budget or below.",
            "short",
            {BY_MODEL: f"granulo_granules{MODEL}"},
        ),
        chart(
            "Granules made and pruned, a second",
            "Both rise while a model follows a drift.",
            "short",
            {
                f"{BY_MODEL} {what}": rate(f"granulo_granules_{what}_total{MODEL}", "stream, model")
                for what in ("made", "pruned")
            },
        ),
    ]
    delay = rate(f"granulo_label_delay_seconds_total{STREAM}", by="stream")
    joined = rate('granulo_late_labels_total{stream=~"$stream", outcome="joined"}', by="stream")
    unanswered = rate(f"granulo_unanswered_total{MODEL}", by="stream, model")
    inputs = [
        chart(
            "Outlier rate",
            "The share of events that are flagged. Ordinary traffic has about 0.2%.",
            "percentunit",
            {"{{stream}}": f"{OUTLIERS} / {EVENTS}"},
        ),
        chart(
            "Label coverage",
            "Labels learned, for each event.",
            "percentunit",
            {"{{stream}}": f"{LABELS} / {EVENTS}"},
        ),
        chart(
            "Label delay",
            "The mean time from an event to its late label. Empty where labels come with events.",
            "s",
            {"{{stream}}": f"{delay} / {joined}"},
        ),
        chart(
            "Unanswered events",
            "The share of events that got no prediction, as before a stream's first label. "
            "They are in no score.",
            "percentunit",
            {BY_MODEL: f"{unanswered} / on (stream) group_left {EVENTS}"},
        ),
    ]
    alarms = [
        chart(
            "Broken features",
            "That are missing, stuck, of another type or taken over by a new category.",
            "short",
            {"{{stream}}": f"granulo_broken_features{STREAM}"},
        ),
        chart(
            "Alarms",
            "Each comes once, when the change or the problem begins.",
            "short",
            {
                "{{signal}} drift": _increase(f"granulo_drifts_total{MODEL}", "signal"),
                "{{problem}}": _increase(f"granulo_data_quality_alerts_total{STREAM}", "problem"),
            },
        ),
    ]
    waiting = [
        chart(
            "Events sampled to wait",
            "Below 100%, the budgets have no room for every event to wait for its label.",
            "percentunit",
            {"{{stream}}": f"granulo_sampled_ratio{STREAM}"},
        ),
        chart(
            "Room that all would need",
            "For budgets.waiting_bytes, once events have been coming for a whole wait.",
            "bytes",
            {"{{stream}}": f"granulo_waiting_bytes{STREAM} / granulo_sampled_ratio"},
        ),
        chart(
            "Late labels a second",
            "Orphans that keep coming mean that labels reach the wrong partition, unless only a "
            "sample of the events waits.",
            "short",
            {"{{outcome}}": rate(f"granulo_late_labels_total{STREAM}", by="outcome")},
        ),
    ]
    drift = (
        AnnotationQuery()
        .name("Drift")
        .datasource(DATA_SOURCE)
        .enable(True)
        .icon_color("orange")
        .expr(f"increase(granulo_drifts_total{MODEL}[$__rate_interval]) > 0")
        .title_format("Drift in {{stream}}")
        .text_format("{{signal}} signal, {{model}}")
    )
    return (
        board(
            "granulo-quality",
            "Granulo: model quality",
            [
                figures,
                verdict,
                charts,
                accuracy,
                ranking,
                alarms,
                classes,
                granules,
                inputs,
                waiting,
            ],
        )
        .with_variable(label_variable("stream", "granulo_events_total"))
        .with_variable(label_variable("model", 'granulo_drifts_total{signal="error"}'))
        .annotation(drift)
    )
