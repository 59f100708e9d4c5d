"""How a backtest's time and memory grow with the size of its file."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.tables import print_header, print_row
from granulo.producers.synthetic.concepts import Sea
from granulo.producers.synthetic.generator import BLOCK_EVENTS

SIZES = (1_000, 500_000, 5_000_000)  # the first only makes sure that the kernels are compiled


def _write(path: Path, rows: int) -> None:
    with path.open("w") as file:
        file.write("a,b,c,label\n")
        for features, labels in islice(Sea().blocks(), rows // BLOCK_EVENTS):
            np.savetxt(file, np.column_stack([features, labels]), "%.4f,%.4f,%.4f,%d")


def _backtest(path: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.monotonic()
    command = [sys.executable, "-m", "granulo", "backtest", str(path)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"the backtest of {path} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1024


def main() -> None:
    print_header("Rows", "Seconds", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for rows in SIZES:
            _write(path := Path(folder, "sea.csv"), rows)
            seconds, megabytes = _backtest(path)
            print_row(f"{rows:,}", f"{seconds:.1f}", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    main()
