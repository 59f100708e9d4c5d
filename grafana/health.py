"""The dashboard of pipeline health."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from grafana.panels import Queries, board, chart, figure, rate

WORKER = "{{instance}}"
OF_WORKERS = "and on (instance) granulo_state_bytes"  # whatever the scrape job is called


def _quantiles(histogram: str) -> Queries:
    buckets = rate(f"{histogram}_bucket", by="le")
    shares = {"median": 0.5, "99th percentile": 0.99}
    return {name: f"histogram_quantile({share}, {buckets})" for name, share in shares.items()}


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
            "Input records that wait to be copied from your own topics, or to be processed.",
            "short",
            "sum(granulo_lag_records) + (sum(granulo_source_lag_records) or vector(0))",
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
            "From a record's timestamp in its own topic until its outputs are queued.",
            "s",
            _quantiles("granulo_latency_seconds"),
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
    sources = [
        chart(
            "Sources' lag",
            "Records of your own topics that wait to be copied. Empty without topics.sources.",
            "short",
            {"{{topic}}": "sum by (topic) (granulo_source_lag_records)"},
        ),
        chart(
            "Records copied a second",
            "From your own topics. At 0 with no lag, nothing is being sent to the topic.",
            "short",
            {"{{topic}}": rate("granulo_source_offsets_total", by="topic")},
        ),
    ]
    serving = [
        chart(
            "Serve: requests a second",
            "By HTTP status. This row is empty unless Prometheus scrapes `granulo serve`.",
            "short",
            {"{{status}}": rate("granulo_serve_requests_total", by="status")},
        ),
        chart(
            "Serve: time to answer",
            "Spent on a request, within the server.",
            "s",
            _quantiles("granulo_serve_seconds"),
        ),
        chart(
            "Serve: model age",
            "About 0 while a server keeps up with the workers. For a file, the time since it was "
            "written.",
            "s",
            {WORKER: "granulo_serve_model_age_seconds"},
        ),
        chart(
            "Serve: lag",
            "Input records that a server has not applied yet.",
            "short",
            {WORKER: "granulo_serve_lag_records"},
        ),
    ]
    return board(
        "granulo-health",
        "Granulo: pipeline health",
        [verdict, flow, state, trouble, sources, serving],
    )
