"""How soon drift is reported, and how often it is reported where there is none."""

import numpy as np
import orjson

from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from harness.simulations import error_alarms

SEEDS = 200
CHANGE_AT = 2_000
STATIONARY_EVENTS = 2_000_000


def pipeline_alarms(
    seed: int, change: str, model: list[str], signal: str, events: int
) -> list[int]:
    """Two Gaussian classes in five features, 3.5 deviations apart. At `CHANGE_AT` they change."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=events)
    values = random.normal(size=(events, 5))
    values[:, :2] += 2.5 * labels[:, None]
    if change == "swap":
        labels[CHANGE_AT:] ^= 1
    elif change == "shift":
        values[CHANGE_AT:, 3] += 1
    shown = labels.tolist() if signal == "error" else [None] * events
    records = (
        Record(offset, None, orjson.dumps({"features": row, "label": label}))
        for offset, (row, label) in enumerate(zip(values.tolist(), shown, strict=True))
    )
    alerts = Processor(ProcessorSettings(model=model)).process(Records.of(records)).alerts
    return [a["offset"] for one in alerts if (a := orjson.loads(one.value)).get("signal") == signal]


def _detection(name: str, runs: list[list[int]], within: int) -> None:
    delays = [
        min((at - CHANGE_AT + 1 for at in run if at >= CHANGE_AT), default=np.inf) for run in runs
    ]
    found = np.mean(np.less_equal(delays, within))
    print(f"| {name} | {found:.1%} within {within} events; median {np.median(delays):.0f} |")


def main() -> None:
    print("| Case | Reported |\n|---|---|")
    rates = np.repeat([0.1, 0.3], [CHANGE_AT, 1_000])
    jumps = [
        error_alarms(np.random.default_rng(s).random(len(rates)) < rates) for s in range(SEEDS)
    ]
    _detection("errors rise from 10% to 30%", jumps, within=300)
    for rate in (0.01, 0.1, 0.3):
        alarms = error_alarms(np.random.default_rng(0).random(STATIONARY_EVENTS) < rate)
        print(f"| errors stay at {rate:.0%} | {len(alarms)} in {STATIONARY_EVENTS:,} events |")
    for model in ([], ["egnn"], ["fmm"]):
        swaps = [pipeline_alarms(s, "swap", model, "error", CHANGE_AT + 300) for s in range(SEEDS)]
        _detection(f"classes swap, {''.join(model) or 'default model'}", swaps, within=100)
    shifts = [pipeline_alarms(s, "shift", [], "input", CHANGE_AT + 600) for s in range(SEEDS)]
    _detection("no labels, a feature shifts by one deviation", shifts, within=300)
    for signal in ("error", "input"):
        count = sum(len(pipeline_alarms(s, "none", [], signal, 100_000)) for s in range(5))
        print(f"| nothing changes, {signal} alarms | {count} in 500,000 events |")


if __name__ == "__main__":
    main()
