"""What the ensemble gains or loses by learning from unlabelled events, once the labels stop."""

import logging
from itertools import islice
from pathlib import Path

import click
import numpy as np

from benchmarks.events import events_of, predictions
from benchmarks.tables import files_in, print_header, print_row
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings

LABELLED = 3000
GAUSSIANS, GAUSSIANS_LABELLED, GAUSSIAN_EVENTS, SEEDS = (
    "synthetic:rotating-gaussians",
    200,
    2200,
    20,
)


def accuracies(source: str, labelled: int, limit: int | None = None) -> list[float]:
    """After the labels stop, with `self_label` and without it."""
    events = events_of(source, limit=limit)
    truths = [event.pop("label") for event in events[labelled:]]
    for event in events:
        event.pop("id", None)  # or it would wait for its label
    results = []
    for is_on in (True, False):
        processor = Processor(ProcessorSettings(models={"ensemble": {"self_label": is_on}}))
        answers = zip(islice(predictions(processor, events), labelled, None), truths, strict=True)
        results.append(100 * float(np.mean([p["prediction"] == truth for p, truth in answers])))
    return results


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(paths: list[Path]) -> None:
    """PATHS are labelled tables, or folders of them."""
    logging.disable(logging.WARNING)
    print_header("Stream", "Accuracy", "With self_label=false", "Gain")
    for name, path in files_in(paths).items():
        on, off = accuracies(str(path), LABELLED)
        print_row(name, f"{on:.1f}", f"{off:.1f}", f"{on - off:+.2f}")
    for turn in (1000, 2000, 10_000):
        sources = (f"{GAUSSIANS},quarter_turn={turn},seed={seed}" for seed in range(SEEDS))
        on, off = np.mean(
            [accuracies(s, GAUSSIANS_LABELLED, GAUSSIAN_EVENTS) for s in sources], axis=0
        )
        print_row(
            f"Gaussians, a quarter turn in {turn:,}", f"{on:.1f}", f"{off:.1f}", f"{on - off:+.2f}"
        )


if __name__ == "__main__":
    main()
