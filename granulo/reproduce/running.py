"""One run of all the experiments."""

import logging
from pathlib import Path
from typing import NamedTuple

from granulo.reproduce import ecfmm_report, egnn_report
from granulo.reproduce.datasets import gather
from granulo.reproduce.report import Report
from granulo.reproduce.study import Study

log = logging.getLogger(__name__)


class Effort(NamedTuple):
    seeds: int  # for eGNN
    splits: int  # of each data set
    most_rows: int | None


FULL = Effort(seeds=300, splits=10, most_rows=None)
QUICK = Effort(seeds=5, splits=1, most_rows=200)


def run(effort: Effort, data: Path | None, out: Path) -> str:
    """Write the report and its figures, and return its text."""
    datasets = gather(data, effort.most_rows)
    report = Report(out)
    log.info("Running eGNN's experiments. The models are compiled first, if they have to be.")
    egnn_report.write(report, effort.seeds)
    ecfmm_report.write(report, Study(datasets, effort.splits))
    log.info("Wrote %s and its figures.", report.save())
    return report.text
