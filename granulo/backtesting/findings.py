"""What a backtest's alarms say, in words."""

from collections.abc import Callable, Iterator

from granulo.backtesting.run import Backtest
from granulo.cli.terminal import percent
from granulo.pipeline.errors import quoted
from granulo.pipeline.outputs.alerts import Alert


def changes_in_words(run: Backtest, when: Callable[[int], str]) -> Iterator[str]:
    """In order. Of the errors, only the published model's, as the others would say the same."""
    published = {stream.name: stream.models.published.name for stream in run.streams}
    drifts = [drift for drift in run.drifts if drift["model"] == published.get(drift["stream"])]
    for alert in sorted([*run.problems, *drifts], key=lambda alert: alert["at"]):
        where = f" in stream {quoted(alert['stream'])}" if len(published) > 1 else ""
        yield f"At event {when(alert['at'])}{where}: {alert.get('message') or _drift(alert)}"


def move_in_words(move: Alert) -> str:
    before, after, feature = move["before"], move["after"], quoted(move["feature"])
    if move["category"] is None:
        subject, ends = f"the {move['statistic']} of {feature}", _told_apart(before, after)
    else:
        subject = f"the share of {quoted(move['category'])} in {feature}"
        ends = percent(before), percent(after)
    within = "" if move["class"] is None else f" within class {quoted(move['class'])}"
    verb = "rose" if after > before else "fell"
    return f"{subject} {verb} from {ends[0]} to {ends[1]}{within}"


def _drift(alert: Alert) -> str:
    moves = ", and ".join(map(move_in_words, alert["features"][:2]))
    if alert["signal"] == "input":
        return f"The inputs changed: {moves}."
    rates = f"from {percent(alert['error_before'])} to {percent(alert['error_after'])}"
    if alert["measure"] == "ranking":
        lead = f"The share of rare events that {alert['model']} fails to rank high rose {rates}"
    else:
        lead = f"The error rate of {alert['model']} rose {rates}"
    lead += " in the labels that raised the alarm"  # which may be a handful
    return f"{lead}, while {moves}." if moves else f"{lead}."


def _told_apart(before: float, after: float) -> tuple[str, str]:
    """With three digits, or as many as it takes."""
    pairs = ([f"{float(f'{end:.{n}g}'):,.15g}" for end in (before, after)] for n in range(3, 16))
    return next(((one, other) for one, other in pairs if one != other), (f"{before}", f"{after}"))
