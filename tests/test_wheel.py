import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.build import build_wheel

from tests.support.tools import ROOT

FOLDERS = ("models", "pipeline", "producers")


@pytest.mark.slow
@pytest.mark.parametrize("has_links", [True, False])
def test_the_wheel_holds_one_package_whether_or_not_git_made_links(has_links):
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, name)
    for name in ("granulo", *FOLDERS):
        shutil.copytree(ROOT / name, name, symlinks=True)
    for name in () if has_links else FOLDERS:
        Path("granulo", name).unlink()
        Path("granulo", name).write_text(f"../{name}")

    with zipfile.ZipFile(Path("dist", build_wheel("dist"))) as wheel:
        wheel.extractall("site")
    assert [path.name for path in Path("site").iterdir() if path.suffix != ".dist-info"] == [
        "granulo"
    ]
    for name in FOLDERS:
        installed = {
            path.relative_to("site/granulo") for path in Path("site/granulo", name).rglob("*.py")
        }
        assert installed == set(Path(name).rglob("*.py"))
    assert Path("site/granulo/py.typed").exists()

    for name in FOLDERS:  # a user's own packages, which come first
        Path("own", name).mkdir(parents=True)
        Path("own", name, "__init__.py").write_text("raise ImportError('not this one')")
    code = "import granulo.serving.server; from granulo import *; print(granulo.__file__)"
    env = os.environ | {"PYTHONPATH": f"own{os.pathsep}site"}
    found = subprocess.check_output([sys.executable, "-P", "-c", code], env=env)
    assert found.strip().endswith(b"site/granulo/__init__.py")
