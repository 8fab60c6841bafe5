"""Vitest, read through its own JSON reporter, whose format has outlasted its reporter interfaces.

A test's name is file::suite::title.
"""

import json
from collections.abc import Iterator
from itertools import chain

from pydantic import BaseModel, Field

from tribranch.languages.javascript.runners.frameworks import Framework, started_as
from tribranch.languages.runner import Launch
from tribranch.task.report import Report, Results, Status
from tribranch.task.test_id import TestId

_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed"}


class Test(BaseModel):
    suites: list[str] = Field(alias="ancestorTitles")
    title: str
    status: str
    failures: list[str | None] | None = Field(None, alias="failureMessages")


class ReportedFile(BaseModel):
    name: str
    message: str | None = None
    tests: list[Test] = Field(alias="assertionResults")


class ReportedRun(BaseModel):
    files: list[ReportedFile] = Field(alias="testResults")


class Vitest(Framework):
    name = "vitest"
    command_pattern = started_as("vitest")

    def launch(self) -> Launch:
        launch = super().launch()
        return Launch(f"pwd -P >{self.channel}\n{launch.command}", launch.files)

    def read(self, data: bytes, status: int, log: str) -> Report:
        """The first line is the workspace's path, with which Vitest begins each file's name."""
        workspace, _, text = data.decode(errors="replace").partition("\n")
        results = Results()
        runs = list(_runs(text))
        for file in chain.from_iterable(run.files for run in runs):
            path = file.name.removeprefix(f"{workspace}/")
            if file.message:
                results.add(path, "failed", file.message)
            for test in file.tests:
                outcome = _STATUSES.get(test.status, "skipped")
                # Before version 2, each test lay in a suite with no name.
                name = TestId.of(path, *filter(None, test.suites), test.title)
                results.add(name, outcome, "\n".join(filter(None, test.failures or ())))
        return Report(results=results, sessions=len(runs))


def _runs(text: str) -> Iterator[ReportedRun]:
    """Each start of Vitest writes one document, with nothing between them."""
    while text := text.strip():
        try:
            document, end = json.JSONDecoder().raw_decode(text)
            # A title may hold half of a surrogate pair, which no report can store.
            yield ReportedRun.model_validate_json(
                json.dumps(document, ensure_ascii=False).encode(errors="replace")
            )
        except (ValueError, RecursionError):
            raise ValueError("it is not Vitest's JSON") from None
        text = text[end:]
