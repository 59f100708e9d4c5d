"""Whatever state the cache is in, a kernel runs."""

import importlib
import sys

import pytest

from granulo.models import kernel_cache

SOURCE = """
from granulo.models.kernel import kernel

@kernel
def twice(x):
    return 2 * x
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Returns whether a fresh import of the kernel had to compile it."""
    (tmp_path / "cached.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(kernel_cache, "cache_folder", lambda: tmp_path / "cache" / "kernels")

    def run(factor=2):
        sys.modules.pop("cached", None)
        twice = importlib.import_module("cached").twice
        assert twice(21) == 21 * factor
        return bool(twice.stats.cache_misses)

    return run


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda c: c[: len(c) // 2], lambda c: c[:999] + bytes(99) + c[1098:]],
    ids=["emptied", "cut short", "zeroed in part"],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(run, tmp_path, damage):
    assert [run(), run()] == [True, False]
    (entry,) = tmp_path.glob("cache/*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(), run()] == [True, False]


def test_an_edit_is_noticed(run, tmp_path):
    run()
    (tmp_path / "cached.py").write_text(SOURCE.replace("2 *", "30 *"))
    assert run(factor=30)


def test_a_folder_that_takes_nothing_costs_a_compile_and_one_warning(run, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert [run(), run()] == [True, True]
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1
