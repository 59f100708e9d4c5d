"""Wild times neither release labels early nor hold a replay up."""

from pathlib import Path

import pytest

from granulo.producers import pacing
from tests.support.processing import as_bytes, two_classes
from tests.support.tools import backtest_predictions

START, YEAR = 1_800_000_000, 31_536_000


@pytest.mark.slow
def test_events_from_the_future_release_no_label():
    events = [
        e | {"ts": START + 60 * n + YEAR * (100 <= n < 160)} for n, e in enumerate(two_classes(400))
    ]
    Path("wild.jsonl").write_bytes(b"\n".join(map(as_bytes, events)))
    made = backtest_predictions("wild.jsonl", "--delay-labels", "5h")
    assert [p["prediction"] is None for p in made] == [True] * 301 + [False] * 99


@pytest.mark.parametrize(("wild", "seconds"), [(START + YEAR, 59), (0, 59), (None, 59 + 3600)])
def test_only_a_real_gap_is_waited_out(monkeypatch, wild, seconds):
    slept = []
    monkeypatch.setattr(pacing.time, "monotonic", lambda: sum(slept))
    monkeypatch.setattr(pacing.time, "sleep", slept.append)
    times = [START + n + 3600 * (wild is None and n >= 30) for n in range(60)]
    if wild is not None:
        times[20:25] = [wild] * 5
    assert list(pacing.at_speed(times, float, 1)) == times
    assert sum(slept) == pytest.approx(seconds)
