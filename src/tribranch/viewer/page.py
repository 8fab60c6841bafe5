"""The page, served or as one file. Its policy allows its own script and style, by hash, and nothing else."""

import base64
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from tribranch.base.text import printable
from tribranch.viewer.data import Runs, episode
from tribranch.viewer.tasks import Tasks

Page = Literal["runs", "tasks"]
_DATA = "\0"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tribranch</title>
<link rel="icon" href="data:,">
<style>{style}</style>
<header><a href="#/0" class="brand">Tribranch</a><nav id="runs" aria-label="Runs"></nav>
<button id="theme">Light / dark</button></header>
<main id="main" tabindex="-1"></main>
<script id="data" type="application/json">{data}</script>
<script>{script}</script>
</html>
"""


def render(page: Page) -> str:
    """The page that asks its server for the data."""
    return _filled(page, "null", "; connect-src 'self'")


def write_self_contained(shown: Runs | Tasks, file: BinaryIO) -> None:
    """Episodes are written one at a time, so that memory does not grow with the run."""
    before, _, after = _filled("tasks" if isinstance(shown, Tasks) else "runs", _DATA).partition(_DATA)
    file.write(before.encode())
    for piece in _data(shown):
        file.write(piece.replace("<", "\\u003c").encode())
    file.write(after.encode())


def _data(shown: Runs | Tasks) -> Iterator[str]:
    """One JSON object, in pieces."""
    if isinstance(shown, Tasks):
        yield json.dumps({"listing": shown.listing(), "details": shown.details()})
        return
    yield f'{{"overview": {json.dumps(shown.overview())}, "episodes": {{'
    separator = ""
    for index, run in enumerate(shown.runs):
        for task, number, folder in run.attempts():
            if folder.path.exists():
                key = f"{index}/{number}/{printable(task)}"
                yield f"{separator}{json.dumps(key)}: {json.dumps(episode(run, task, number))}"
                separator = ", "
    yield "}}"


def _filled(page: Page, data: str, also_allowed: str = "") -> str:
    style, common, own = (
        Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "common.js", f"{page}.js")
    )
    script = common + own
    policy = f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; base-uri 'none'"
    policy += f"; form-action 'none'{also_allowed}"
    return _PAGE.format(policy=policy, style=style, script=script, data=data)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
