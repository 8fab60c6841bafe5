"""Finding where a shell command starts Python, to put a program of ours first."""

import re

from tribranch.languages.runner import RunOptions

INTERPRETER = r"(?<![\w.-])(?:python|pypy)[\d.]*(?:\s+(?:-[A-Za-ln-z]*[WX]\s*\S+|-[abd-ln-zA-VYZ]+(?=\s)))*"
"""`python` with its options, up to its `-m` or its script."""


def shared_programs(options: RunOptions) -> list[str]:
    """Those that this run needs beside its runner's own."""
    optional = {
        "reach.py": options.trace,
        "later.py": options.later or options.stalling,
        "swaps.py": options.swaps,
    }
    return [
        "channel.py",
        "offline.py",
        "python_main.py",
        *(name for name, is_used in optional.items() if is_used),
    ]


def split_dash_m(command: str) -> str:
    """`python -Im a` and `python -ma` become `python -I -m a` and `python -m a`."""
    return re.sub(
        rf"({INTERPRETER})\s+-([bBdEIOPqsSuv]*)m\s*",
        lambda found: f"{found[1]} -{found[2]} -m " if found[2] else f"{found[1]} -m ",
        command,
    )
