"""Where Tribranch's own files lie."""

from importlib.resources import files
from pathlib import Path

PACKAGE = Path(str(files("tribranch")))
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
"""The environment that `tribranch init` writes: data in a wheel, the top folder in a checkout."""
