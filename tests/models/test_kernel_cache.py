"""Whatever state the cache is in, a kernel runs, and as its source now says."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from granulo.models.runtime import kernel_cache
from granulo.models.runtime.kernel import as_record, checked, kernel

SOURCES = {
    "limits": """
from typing import NamedTuple
import numpy as np

FACTOR, OFFSETS, UNUSED = 2, np.array([0, 0]), 5
BONUS = 0

class Pair(NamedTuple):
    first: int
    second: int
""",
    "callee": """
import limits
from limits import FACTOR, OFFSETS
from granulo.models.runtime.kernel import inlined

@inlined
def scaled(x, extra=0):
    '''Its docstring.'''
    return FACTOR * x + OFFSETS[1] + limits.BONUS + extra

def plain():
    return 7
""",
    "cached": """
import callee
from granulo.models.runtime.kernel import kernel

@kernel
def twice(pair):
    return callee.scaled(pair.first) * 1
""",
}


@pytest.fixture
def edit(tmp_path):
    def edit(old, new):
        assert sum(source.count(old) for source in SOURCES.values()) == 1
        for name, source in SOURCES.items():
            (tmp_path / f"{name}.py").write_text(source.replace(old, new))

    return edit


@pytest.fixture
def run(tmp_path, monkeypatch, edit):
    """Returns whether a fresh import of the kernel had to compile it."""
    edit("UNUSED", "UNUSED")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(kernel_cache, "cache_folder", lambda: tmp_path / "cache" / "kernels")

    def run(expected=42):
        for name in SOURCES:
            sys.modules.pop(name, None)
        twice = importlib.import_module("cached").twice
        assert twice(sys.modules["limits"].Pair(21, 50)) == expected
        return bool(twice.stats.cache_misses)

    return run


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda c: c[: len(c) // 2], lambda c: c[:999] + bytes(99) + c[1098:]],
    ids=["emptied", "cut short", "zeroed in part"],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(run, tmp_path, damage):
    assert [run(), run()] == [True, False]
    (entry,) = tmp_path.glob("cache/*/twice-*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(), run()] == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (") * 1", ") * 10", 420),
        ("FACTOR * x", "FACTOR + x", 23),
        ("extra=0", "extra=3", 45),
        ("= 2,", "= 3,", 63),
        ("[0, 0]", "[0, 8]", 50),
        ("BONUS = 0", "BONUS = 1", 43),
        ("first: int\n    second", "second: int\n    first", 100),
    ],
    ids=["own", "callee", "default", "constant", "array", "attribute", "order of fields"],
)
def test_an_edit_in_any_module_is_noticed(run, edit, old, new, expected):
    run()
    edit(old, new)
    assert run(expected)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@kernel", "# Moved.\n\n@kernel"),
        ("Its doc", "A doc"),
        ("return 7", "pass"),
        (", 5", ", 6"),
    ],
    ids=["comment", "docstring", "plain Python", "unused constant"],
)
def test_an_edit_that_cannot_change_it_compiles_nothing(run, edit, old, new):
    run()
    edit(old, new)
    assert not run()


def test_a_folder_that_takes_nothing_costs_a_compile_and_one_warning(run, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert [run(), run()] == [True, True]
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1


@checked
def _at(values, place):
    return values[place.index]


@kernel
def _twice_at(values, place):
    place.reads += 1
    return 2 * _at(values, place)


def test_a_callee_keeps_its_checks_and_python_can_call_it_too():
    values, place = np.arange(3), as_record(SimpleNamespace(index=2, reads=0))
    assert (_twice_at(values, place), _at(values, place), place.reads) == (4, 2, 1)
    assert _twice_at(values / 4, place) == 1
    place.index = 3
    with pytest.raises(IndexError):
        _twice_at(values, place)
