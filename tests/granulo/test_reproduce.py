"""`granulo reproduce`, and the statistics that it reports."""

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread
from scipy import stats
from sklearn.datasets import load_iris

from granulo.cli.commands.reproduce import reproduce
from granulo.pipeline.errors import PipelineError
from granulo.reproduce import gaussians
from granulo.reproduce.datasets import gather
from granulo.reproduce.friedman import friedman
from granulo.reproduce.report import Report

pytestmark = pytest.mark.slow

ODD_NAME = r"$\frac$|<b>"


def write_table(path, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))


def untidy_rows():
    """Two classes that the category gives away, with gaps, and rows that can't be used."""
    rows = [[i % 7 + 0.5 if i % 5 else "", "ab"[i % 2], f"c{i % 2}"] for i in range(60)]
    return [["size", "kind", "label"], *rows, [1.5, "a", ""], [2.5, "b", "alone"]]


def test_a_quick_run_writes_every_table_and_figure(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    data.mkdir()
    write_table(data / f"{ODD_NAME}.csv", untidy_rows())
    (data / "notes.txt").write_text("Not a table.\n")
    result = CliRunner().invoke(
        reproduce, ["--quick", "--data", str(data), "--out", str(out)], catch_exceptions=False
    )

    text = (out / "report.md").read_text(encoding="utf-8")
    assert result.stdout == text
    assert text.count("\n## ") == 9
    assert "Iman and Davenport" in text
    assert "nan" not in text
    against_rivals = text.partition("## E-CFMM against other")[2].splitlines()
    cells = next(line for line in against_rivals if "frac" in line).split()
    assert (cells[1], cells[3]) == (r"\$\\frac\$\|\<b\>", "100.0")

    figures = sorted(out.glob("*.png"))
    assert len(figures) == text.count("![") == 7
    for figure in figures:
        assert f"({figure.name})" in text
        assert imread(figure).std() > 0


def test_a_set_that_is_also_bundled_counts_once(tmp_path):
    iris = load_iris()
    rows = [[*row, f"c{label}"] for row, label in zip(iris.data, iris.target, strict=True)]
    write_table(tmp_path / "flowers.csv", rows)
    names = [dataset.name for dataset in gather(tmp_path)]
    assert names == ["flowers", "wine", "breast-cancer", "circle", "spiral"]


@pytest.mark.parametrize(
    "content",
    ["", "x,label\n1,a\n2,b\n", '{"features": [1], "label": "a"}\n', "x,label\n" + "1,a\n" * 30],
)
def test_a_folder_with_no_usable_table_is_refused(tmp_path, content):
    (tmp_path / "set.csv").write_text(content)
    with pytest.raises(PipelineError, match="no usable table"):
        gather(tmp_path)


def test_a_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PipelineError, match="another --out"):
        Report(tmp_path / "file" / "out")


def test_friedman_agrees_with_scipy_and_the_papers_critical_value():
    scores = np.random.default_rng(0).random((10, 5))
    test = friedman(scores)
    assert test.chi_squared == pytest.approx(stats.friedmanchisquare(*scores.T).statistic)
    assert test.iman_davenport == pytest.approx(9 * test.chi_squared / (40 - test.chi_squared))
    assert (test.critical_value, test.critical_difference) == pytest.approx(
        (2.634, 1.93), abs=0.002
    )


def test_ties_share_a_rank_and_full_agreement_is_infinitely_significant():
    tied = friedman(np.array([[0.1 + 0.2, 0.3, 0.1], [0.9, 0.5, 0.1]]))
    assert tied.mean_ranks.tolist() == [1.25, 1.75, 3]
    agreed = friedman(np.array([[0.9, 0.5, 0.1]] * 4))
    assert (agreed.iman_davenport, agreed.p_value) == (np.inf, 0)


def test_the_bayes_rate_of_two_gaussians():
    expected = stats.norm.cdf(np.sqrt(2) / 0.8)
    assert gaussians.bayes_rate(gaussians.ROTATION) == pytest.approx(expected, abs=1e-4)


def test_with_every_label_hidden_and_discarded_each_class_has_one_granule():
    run = gaussians.run(gaussians.NEW_CLASS, seed=0, hidden=1, discard=True)
    assert sorted(rule.label for rule in run.egnn.model.learner.rules()) == [0, 1, 2]
