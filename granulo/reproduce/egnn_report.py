"""The tables and figures of Leite, Costa and Gomide (2010, §5)."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle

from granulo.models.arrays import Floats
from granulo.reproduce.gaussians import (
    BEFORE,
    NEW_CLASS,
    ROTATION,
    SCORED,
    SPAN,
    STATIONARY,
    Run,
    bayes_rate,
    grid,
    run,
)
from granulo.reproduce.report import Report

IN_THE_PAPER = {BEFORE: "94.5 (5), 96.5 (6)", ROTATION: "97.5 (5)", NEW_CLASS: "95.0 (8)"}
HIDDEN_PERCENT = (0, 25, 50, 75, 90, 100)
COLOURS = ("tab:blue", "tab:orange", "tab:green")
GRID_STEPS = 250
DRAWN_SEED = 0


def write(report: Report, seeds: int) -> None:
    report.section(
        "eGNN: the rotation and the new class",
        f"Percent right on the last {SCORED} events: mean ± deviation over {seeds} seeds. "
        "Prequential predicts each event before learning it; re-classified asks the final model, "
        "which has seen them. The paper gives single runs, as accuracy (granules).",
    )
    _accuracy_table(report, seeds)
    report.paragraph("The same with χ = 0, so that no neutral element grows:")
    _accuracy_table(report, seeds, neutral_growth=0)

    runs = {problem: run(problem, DRAWN_SEED) for problem in IN_THE_PAPER}
    caption = f"Decision regions, and granules' supports and cores, for seed {DRAWN_SEED}"
    with report.figure("egnn-boundaries", caption, 1, len(runs)) as (panels,):
        for axes, (problem, result) in zip(panels, runs.items(), strict=True):
            _draw_regions(axes, result)
            axes.set_title(f"{problem.name}, h = {problem.events}")
    caption = "Membership functions once the new class is learned"
    with report.figure("egnn-memberships", caption, 2, NEW_CLASS.classes) as panels:
        _draw_memberships(panels, runs[NEW_CLASS])
    _unlabelled(report, seeds)


def _spread(values: Floats) -> str:
    return f"{values.mean():.1f} ± {values.std(ddof=1):.1f}"


def _accuracy_table(report: Report, seeds: int, **settings: Any) -> None:
    rows = []
    for problem, published in IN_THE_PAPER.items():
        runs = [run(problem, seed, **settings) for seed in range(seeds)]
        reclassified = 100 * np.array([r.reclassified() for r in runs])
        prequential = 100 * np.array([r.prequential for r in runs])
        granules = np.array([r.egnn.model.learner.counts().held for r in runs])
        ours = *map(_spread, (reclassified, prequential, granules)), f"{reclassified.max():.1f}"
        rows.append([problem.name, published, *ours, f"{100 * bayes_rate(problem):.1f}"])
    head = ["", "Paper", "Re-classified", "Prequential", "Granules", "Best re-classified", "Bayes"]
    report.table(head, rows)


def _unlabelled(report: Report, seeds: int) -> None:
    report.section(
        "eGNN: unlabelled events",
        "Prequential accuracy when a share of the labels is hidden, and those events are "
        "pre-labelled / discarded. The first label of each class is always given.",
    )
    rows = []
    with report.figure("egnn-unlabelled", "Pre-labelling against discarding", 1, 3) as (panels,):
        for axes, problem in zip(panels, (STATIONARY, ROTATION, NEW_CLASS), strict=True):
            curves = []
            for label, discard in (("pre-labelled", False), ("discarded", True)):
                accuracies = [
                    [
                        run(problem, seed, percent / 100, discard).prequential
                        for seed in range(seeds)
                    ]
                    for percent in HIDDEN_PERCENT
                ]
                curves.append(100 * np.mean(accuracies, axis=1))
                axes.plot(HIDDEN_PERCENT, curves[-1], marker="o", label=label)
            axes.set(title=problem.name, xlabel="Unlabelled, %", ylabel="Accuracy, %")
            axes.set_ylim(50, 100)
            axes.legend(loc="lower left")
            rows.append([problem.name, *map("{:.1f} / {:.1f}".format, *curves)])
    report.table(["Unlabelled", *(f"{percent}%" for percent in HIDDEN_PERCENT)], rows)


def _draw_regions(axes: Any, result: Run) -> None:
    palette = {"cmap": ListedColormap(COLOURS), "vmin": 0, "vmax": len(COLOURS) - 1}
    regions = result.egnn.predict(grid(GRID_STEPS)).reshape(GRID_STEPS, GRID_STEPS)
    axes.imshow(regions, origin="lower", extent=(0, SPAN, 0, SPAN), alpha=0.15, **palette)
    axes.scatter(*result.values.T, c=result.labels, s=5, **palette)
    for rule in result.egnn.model.learner.rules():
        support, core = (rule.support_low, rule.support_high), (rule.core_low, rule.core_high)
        for (low, high), line in ((support, "dotted"), (core, "solid")):
            (width, height), colour = high - low, COLOURS[rule.label]
            axes.add_patch(Rectangle(tuple(low), width, height, fill=False, color=colour, ls=line))
    axes.set(xlabel="x1", ylabel="x2", xlim=(0, SPAN), ylim=(0, SPAN))


def _draw_memberships(panels: Any, result: Run) -> None:
    """Draw a panel for each column and class."""
    for column, row in enumerate(panels):
        for rule in result.egnn.model.learner.rules():
            corners = rule.support_low, rule.core_low, rule.core_high, rule.support_high
            trapezoid = [corner[column] for corner in corners], [0, 1, 1, 0]
            row[rule.label].plot(*trapezoid, label=f"granule {rule.granule}")
        for label, axes in enumerate(row):
            axes.set(title=f"Class {label + 1}", xlabel=f"x{column + 1}", ylabel="Membership")
            axes.set(xlim=(0, SPAN), ylim=(0, 1.4), yticks=[0, 0.5, 1])
            axes.legend(loc="upper center", ncols=2, fontsize="small")
