"""The tables and figures of Chen, Zhao and Yu (2021, §3)."""

import logging

import numpy as np

from granulo.cli.terminal import printable
from granulo.models.arrays import Floats
from granulo.models.ecfmm.settings import BOX_SIZES
from granulo.producers.blocks import batched
from granulo.reproduce.friedman import LEVEL, friedman
from granulo.reproduce.report import Report
from granulo.reproduce.study import FALSE_POSITIVE_RATES, NETWORKS, RIVALS, VARIANTS, Study, network

log = logging.getLogger(__name__)

COMPARED = ("E-CFMM", *RIVALS)
MEASURES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f_score": "F"}
SETS_PER_FIGURE = 3
LONGEST_TITLE = 24


def write(report: Report, study: Study) -> None:
    study.warm_up()
    parts = {
        "Data sets": _data_sets,
        "The four networks by box size": _networks,
        "E-CFMM against other classifiers": _rivals,
        "The other classifiers' parameters": _variants,
        "Absorbing enclosed boxes": _absorbing,
        "E-CFMM against the networks": _box_plots,
        "Precision, recall and ROC": _two_classes,
    }
    for title, part in parts.items():
        log.info("%s…", title)
        report.paragraph(f"## {title}")
        part(report, study)


def _data_sets(report: Report, study: Study) -> None:
    report.paragraph(
        f"Figures are means over stratified 80:20 splits, {study.splits} of each set. "
        "Accuracies are percentages."
    )
    rows = [[s.name, *map(str, (*s.values.shape, s.classes))] for s in study.datasets]
    report.table(["Set", "Rows", "Columns", "Classes"], rows)


def _by_set(report: Report, study: Study, columns: dict[str, list[str]]) -> None:
    names = [*(dataset.name for dataset in study.datasets), "Mean"]
    report.table(["Set", *columns], list(zip(names, *columns.values(), strict=True)))


def _with_mean(values: Floats) -> Floats:
    return np.append(values, values.mean())


def _accuracies(study: Study, method: str) -> list[str]:
    return [f"{100 * accuracy:.1f}" for accuracy in _with_mean(study.means(method))]


def _with_costs(study: Study, method: str) -> list[str]:
    boxes, seconds = (_with_mean(study.means(method, cost)) for cost in ("boxes", "seconds"))
    cells = zip(_accuracies(study, method), boxes, 1000 * seconds, strict=True)
    return [f"{accuracy} ({held:.0f}, {ms:.1f} ms)" for accuracy, held, ms in cells]


def _networks(report: Report, study: Study) -> None:
    report.paragraph("Accuracy (boxes, time to train).")
    for size in (0.1, 0.55, 1):
        methods = [network(name, size) for name in NETWORKS]
        _by_set(report, study, {method: _with_costs(study, method) for method in methods})


def _absorbing(report: Report, study: Study) -> None:
    report.paragraph("Accuracy (boxes of all members, time to train).")
    methods = ("E-CFMM", "E-CFMM, no absorbing")
    _by_set(report, study, {method: _with_costs(study, method) for method in methods})


def _rivals(report: Report, study: Study) -> None:
    report.paragraph("They are scikit-learn's, with its defaults.")
    _by_set(report, study, {method: _accuracies(study, method) for method in COMPARED})
    test = friedman(np.column_stack([study.means(method) for method in COMPARED]))
    report.table(["", *COMPARED], [["Mean rank", *(f"{rank:.2f}" for rank in test.mean_ranks)]])
    verdict = "Some methods differ" if test.p_value < LEVEL else "No difference is shown"
    report.paragraph(
        f"Friedman's χ² is {test.chi_squared:.2f}, and Iman and Davenport's F is "
        f"{test.iman_davenport:.2f} against a critical value of {test.critical_value:.3f} "
        f"(p = {test.p_value:.3f}). {verdict} at the {LEVEL:.0%} level. By Nemenyi's test, two "
        f"methods differ if their mean ranks are {test.critical_difference:.2f} apart."
    )


def _variants(report: Report, study: Study) -> None:
    report.paragraph("The first of each family has the defaults.")
    for family in RIVALS:
        methods = ["E-CFMM", family, *(name for name in VARIANTS if name.startswith(family))]
        _by_set(report, study, {method: _accuracies(study, method) for method in methods})


def _two_class_sets(study: Study) -> list[int]:
    return [i for i, dataset in enumerate(study.datasets) if dataset.classes == 2]


def _title(study: Study, dataset: int) -> str:
    name = printable(study.datasets[dataset].name)
    return name if len(name) <= LONGEST_TITLE else f"{name[: LONGEST_TITLE - 1]}…"


def _over_sizes(study: Study, name: str, dataset: int, measure: str = "accuracy") -> Floats:
    """Return a row for each box size, and a column for each split."""
    return np.array([study.runs(network(name, size), dataset, measure) for size in BOX_SIZES])


def _box_plots(report: Report, study: Study) -> None:
    report.paragraph(
        "On the sets of two classes. Each network is run at all five of the members' box sizes: "
        "its mean accuracy (and that at its best size)."
    )
    sets, older, rows = _two_class_sets(study), NETWORKS[:-1], []
    for i in sets:
        by_size = [100 * _over_sizes(study, name, i).mean(axis=1) for name in NETWORKS]
        cells = [f"{means.mean():.1f} ({means.max():.1f})" for means in by_size]
        rows.append([study.datasets[i].name, f"{100 * study.runs('E-CFMM', i).mean():.1f}", *cells])
    report.table(["Set", "E-CFMM", *NETWORKS], rows)

    for number, page in enumerate(batched(sets, SETS_PER_FIGURE), start=1):
        with report.figure(f"box-plots-{number}", "Box plots", len(page), len(MEASURES)) as grid:
            for panels, i in zip(grid, page, strict=True):
                for axes, (measure, label) in zip(panels, MEASURES.items(), strict=True):
                    runs = [_over_sizes(study, name, i, measure).ravel() for name in older]
                    runs.append(study.runs("E-CFMM", i, measure))
                    axes.boxplot(runs, tick_labels=[*older, "E-CFMM"])
                    axes.set(title=_title(study, i), ylabel=label)
                    axes.tick_params(labelsize="small")


def _two_classes(report: Report, study: Study) -> None:
    report.paragraph("Precision and recall are means over the two classes.")
    sets, measures = _two_class_sets(study), (*MEASURES, "auc")
    rows = [
        [study.datasets[i].name, method]
        + [f"{study.runs(method, i, measure).mean():.3f}" for measure in measures]
        for i in sets
        for method in COMPARED
    ]
    report.table(["Set", "Method", *MEASURES.values(), "AUC"], rows)

    for number, page in enumerate(batched(sets, SETS_PER_FIGURE), start=1):
        with report.figure(f"roc-{number}", "Mean ROC curves", 1, len(page)) as (panels,):
            for axes, i in zip(panels, page, strict=True):
                for method in COMPARED:
                    rates = study.runs(method, i, "true_positive_rates").mean(axis=0)
                    label = f"{method} {study.runs(method, i, 'auc').mean():.3f}"
                    axes.plot([0, *FALSE_POSITIVE_RATES], [0, *rates], label=label)
                axes.set(title=_title(study, i), xlabel="False positive rate")
                axes.set_ylabel("True positive rate")
                axes.legend(title="AUC", loc="lower right", fontsize="small")
