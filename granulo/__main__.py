import sys
from pathlib import Path

# `python -m` puts the current folder first, where a user's own `models` package would hide ours.
sys.path.insert(0, str(Path(__file__).parents[1]))

from granulo.cli import main

main()
