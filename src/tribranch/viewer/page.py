"""The page, served or as one file. Its policy allows its own script and style, by hash, and nothing else."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any, Literal

from tribranch.base.text import printable
from tribranch.viewer.data import Runs, episode
from tribranch.viewer.tasks import Tasks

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


def render(page: Literal["runs", "tasks"], data: dict[str, Any] | None = None) -> str:
    """With no data, the page asks its server."""
    style, common, own = (
        Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "common.js", f"{page}.js")
    )
    script = common + own
    policy = f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; base-uri 'none'"
    policy += "; form-action 'none'" + ("; connect-src 'self'" if data is None else "")
    return _PAGE.format(
        policy=policy, style=style, script=script, data=json.dumps(data).replace("<", "\\u003c")
    )


def self_contained(runs: Runs | Tasks) -> str:
    if isinstance(runs, Tasks):
        return render("tasks", {"listing": runs.listing(), "details": runs.details()})
    episodes = {
        f"{index}/{number}/{printable(task)}": episode(run, task, number)
        for index, run in enumerate(runs.runs)
        for task, number, folder in run.attempts()
        if folder.path.exists()
    }
    return render("runs", {"overview": runs.overview(), "episodes": episodes})


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
