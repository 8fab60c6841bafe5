"""What the page of tasks shows, as JSON."""

import asyncio
from collections import defaultdict
from itertools import chain
from typing import Any

from tribranch.base.text import printable
from tribranch.errors import TribranchError, UsageError
from tribranch.inventory.in_sight import tests_in_sight
from tribranch.inventory.listing import ListedTask, locate
from tribranch.inventory.rates import attempts_in
from tribranch.languages.fix import FixedFile, changed_files
from tribranch.project.environment import Environment
from tribranch.project.task_files import FileSource
from tribranch.repo.mirror import Mirror
from tribranch.runs.store import Run
from tribranch.task.sizes import BANDS, band_of
from tribranch.task.task import Trees
from tribranch.viewer import highlight
from tribranch.viewer.data import safe

_MOST_FILES = 50


class Tasks:
    def __init__(self, env: Environment, entries: list[ListedTask], runs: list[Run]) -> None:
        """The oracle and the empty submission say nothing of difficulty."""
        self._env = env
        self._entries = {printable(entry.id): entry for entry in entries}
        self._passed: defaultdict[str, defaultdict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            if run.manifest.agent.name in ("oracle", "noop"):
                continue
            for name, solved in attempts_in(run, env).items():
                self._passed[name][run.path.resolve().name] += solved

    def listing(self) -> dict[str, Any]:
        tasks = []
        for entry in self._entries.values():
            passed = list(chain.from_iterable(self._passed[entry.id].values()))
            attack = (
                {"tried": entry.strength.tried, "rejected": entry.strength.rejected} if entry.strength else {}
            )
            counts = {"passes": sum(passed), "attempts": len(passed), "band": band_of(entry.size)}
            tasks.append({**entry.model_dump(mode="json"), **counts, **attack})
        runs = sorted(set(chain.from_iterable(self._passed.values())))
        return dict(
            safe({"name": self._env.settings.root.name, "tasks": tasks, "runs": runs, "bands": BANDS})
        )

    def details(self) -> dict[str, Any]:
        return {name: self.detail(name) for name in self._entries}

    def detail(self, name: str) -> dict[str, Any]:
        """`name` is as the page got it."""
        if name not in self._entries:
            raise UsageError("There is no such task.")
        name = self._entries[name].id
        runs = [[run, sum(passed), len(passed)] for run, passed in self._passed[name].items()]
        found: dict[str, Any] = {
            "prompt": [],
            "golden": [],
            "tests": [],
            "shown": [],
            "runs": runs,
            "problem": None,
        }
        try:
            found["prompt"] = highlight.lines_of(
                "prompt.md", printable(asyncio.run(self._prompt(name))).strip()
            )
            found |= self._diffs(name)
        except TribranchError as error:
            found["problem"] = self._env.settings.redact(str(error))
        return dict(safe(found))

    async def _prompt(self, name: str) -> str:
        if source := self._env.find(name).source:
            return source.prompt
        async with self._env.running(), self._env.episode(name) as episode:
            return episode.prompt

    def _diffs(self, name: str) -> dict[str, Any]:
        if (found := asyncio.run(locate(self._env, name))) is None:
            return {
                "problem": "It has no repository, or its refs cannot be read. `tribranch validate` says which."
            }
        mirror, trees = found
        tests = changed_files(mirror, Trees(trees.baseline, trees.test, trees.test), bool)
        golden = changed_files(mirror, trees, lambda path: all(path != file.path for file in tests))
        return {
            "golden": _highlighted(golden),
            "tests": _highlighted(tests),
            "shown": self._shown(name, mirror, trees),
        }

    def _shown(self, name: str, mirror: Mirror, trees: Trees) -> list[dict[str, Any]]:
        source = self._env.find(name).source
        if not (isinstance(source, FileSource) and source.file.kind == "carved"):
            return []
        texts = tests_in_sight(
            mirror, trees.baseline, source.file.test_files or (), source.file.fail_to_pass or ()
        )
        return [
            {"path": path, "lines": highlight.lines_of(path, printable(text))} for path, text in texts.items()
        ]


def _highlighted(files: list[FixedFile]) -> list[dict[str, Any]]:
    return [{"path": file.path, "lines": highlight.diff_of(file)} for file in files[:_MOST_FILES]]
