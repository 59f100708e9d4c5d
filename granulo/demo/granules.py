"""The demo of one model's granules, on a stream with two features."""

from collections import Counter, deque
from typing import NamedTuple

import orjson
from rich.console import ConsoleDimensions, Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from granulo.backtesting.run import Backtest
from granulo.backtesting.summary import print_summary, summarise
from granulo.cli.terminal import percent, printable
from granulo.demo.canvas import Canvas
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.blocks import Block
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import Disturbances

SOURCE = "synthetic:rotating-gaussians,deviation=0.55,change_at=600,quarter_turn=1350"
OUTLIER_SHARE = 0.01
COLOURS = ("cyan", "yellow")
OUTLIER_STYLE = "bold red"
PLANE = (1.5, 8.5)  # the range of both features that is drawn
SHOWN_EVENTS = 150
SHOWN_GRANULES = 6  # of each class
SIDE_WIDTH = 30


class DrawnEvent(NamedTuple):
    x: float
    y: float
    label: str
    is_outlier: bool
    granule: int | None


class GranulesDemo:
    story = "Two classes circle each other, with 1% of the events planted as outliers."
    rate, events_per_line = 300, 500

    def __init__(self, settings: ProcessorSettings, events: int | None) -> None:
        source = open_source(SOURCE, SourceOptions(limit=events or 6000))
        self.source = disturb(source, Disturbances(plant_outliers=OUTLIER_SHARE))
        self._run = Backtest(self.source, settings, stream="demo")
        self._points: deque[DrawnEvent] = deque(maxlen=SHOWN_EVENTS)

    def feed(self, block: Block) -> None:
        answers = (one for step in self._run.feed(block) for one in step.outputs.predictions)
        events = zip(list(answers), block.features.tolist(), block.label.tolist(), strict=False)
        for prediction, features, label in events:
            answer, (x, y) = orjson.loads(prediction.value or b""), features.values()
            self._points.append(DrawnEvent(x, y, label, answer["outlier"], answer["granule"]))

    def conclude(self) -> None:
        print_summary(summarise(self._run))

    def line(self) -> str:
        return "  ".join(f"{name} {value:>6}" for name, value in self._figures().items())

    def frame(self, size: ConsoleDimensions) -> RenderableType:
        height = max(min(size.height - 5, 30), 6)
        width = max(min(size.width - SIDE_WIDTH - 5, height * 5 // 2), 10)
        layout = Table.grid(padding=(0, 1))
        layout.add_row(Panel(self._picture(width, height), border_style="dim"), self._side())
        return Group(Text(self.story), layout)

    def _figures(self) -> dict[str, str]:
        stream = self._run.stream
        models, classes = stream.models, list(stream.classes)
        return {
            "events": f"{stream.events:,}",
            "accuracy": percent(models.scores.recent_confusion(0, classes).accuracy()),
            "majority": percent(models.scores.recent_confusion(len(models), classes).accuracy()),
            "granules": f"{models.published.learner.counts().held:,}",
            "outliers": f"{models.outliers:,}",
        }

    def _picture(self, width: int, height: int) -> Text:
        stream, canvas = self._run.stream, Canvas(width, height, PLANE)
        uses = Counter(point.granule for point in self._points)
        rules = [rule for rule in stream.models.published.learner.rules() if uses[rule.granule]]
        rules.sort(key=lambda rule: -uses[rule.granule])
        for index in stream.classes.values():
            for rule in reversed([r for r in rules if r.label == index][:SHOWN_GRANULES]):
                canvas.box(rule.support_low.tolist(), rule.support_high.tolist(), COLOURS[index])
        for point in self._points:
            if point.is_outlier:
                canvas.mark(point.x, point.y, "✖", OUTLIER_STYLE)
            else:
                index = stream.classes[point.label]
                canvas.mark(point.x, point.y, "•+"[index], COLOURS[index])
        return canvas.text()

    def _side(self) -> RenderableType:
        stream = self._run.stream
        figures = Table.grid(padding=(0, 2))
        figures.add_column()
        figures.add_column(justify="right", style="bold")
        figures.add_row("model", Text(printable(stream.models.published.name)))
        for name, value in self._figures().items():
            figures.add_row(name, value)
        legend = [
            Text(f"{'•+'[index]} class {label}", COLOURS[index])
            for label, index in stream.classes.items()
        ]
        return Group(
            "",
            figures,
            Text("Accuracy: last 1,000 events", "dim"),
            "",
            *legend,
            Text("□ its busiest granules"),
            Text("✖ outlier", OUTLIER_STYLE),
        )
