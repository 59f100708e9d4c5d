"""The dashboard of pipeline health."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from grafana.panels import board, chart, figure, rate

WORKER = "{{instance}}"
OF_WORKERS = "and on (instance) granulo_state_bytes"  # whatever the scrape job is called


def _latency(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('granulo_latency_seconds_bucket', by='le')})"


def health() -> Dashboard:
    verdict = [
        figure(
            "Workers",
            "That Prometheus can reach.",
            "short",
            "count(granulo_state_bytes) or vector(0)",
            colours={None: "red", 1: "green"},
        ),
        figure(
            "Lag",
            "Input records that wait to be processed.",
            "short",
            "sum(granulo_lag_records)",
            colours={None: "green", 100_000: "orange"},
        ),
        figure(
            "Unsaved work",
            "The age of the oldest work that is not in a checkpoint. A crash repeats it.",
            "s",
            "max(granulo_checkpoint_age_seconds)",
            colours={None: "green", 120: "red"},
        ),
        figure(
            "Dead letters",
            "Records refused in the time shown. `granulo tail dead-letters` gives the reasons.",
            "short",
            "round(sum(increase(granulo_dead_letters_total[$__range])))",
            colours={None: "green", 1: "red"},
        ),
    ]
    flow = [
        chart(
            "Events a second",
            "Events with features that were accepted.",
            "short",
            {WORKER: rate("granulo_events_total", by="instance")},
        ),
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
    ]
    state = [
        chart(
            "Checkpoint age",
            "How long the oldest work that is not in a checkpoint has waited.",
            "s",
            {WORKER: "granulo_checkpoint_age_seconds"},
        ),
        chart(
            "Checkpoint size",
            "What the last checkpoint wrote, and the whole stored state.",
            "bytes",
            {f"{WORKER} last": "granulo_checkpoint_bytes", f"{WORKER} all": "granulo_state_bytes"},
        ),
        chart(
            "Memory",
            "Resident, for each worker.",
            "bytes",
            {WORKER: f"process_resident_memory_bytes {OF_WORKERS}"},
        ),
    ]
    trouble = [
        chart(
            "Dead letters a second",
            "Records refused, by cause.",
            "short",
            {"{{cause}}": rate("granulo_dead_letters_total", by="cause")},
        ),
        chart(
            "Unreadable values a second",
            "Values that did not fit their feature's type, and were taken as missing.",
            "short",
            {"{{feature}}": rate("granulo_unreadable_values_total", by="feature")},
        ),
        chart(
            "Rebalances",
            "Each pauses the workers. Many mean that one keeps leaving the group.",
            "short",
            {WORKER: "increase(granulo_rebalances_total[$__rate_interval])"},
        ),
    ]
    return board("granulo-health", "Granulo: pipeline health", [verdict, flow, state, trouble])
