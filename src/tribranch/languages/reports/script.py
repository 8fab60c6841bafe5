"""A task's own parser, which writes Anvil's JSON to `{results_path}`. It reads a log, which code can forge."""

from pydantic import BaseModel, ValidationError

from tribranch.languages.reports.junit import JUnit
from tribranch.languages.runner import Launch, Precedence, Runner
from tribranch.task.report import Report, Results, Status

_STATUSES: dict[str, Status] = {
    "PASSED": "passed",
    "SKIPPED": "skipped",
    "XFAIL": "skipped",
    "XPASS": "passed",
}


class ParsedTest(BaseModel):
    name: str
    status: str


class Parsed(BaseModel):
    tests: list[ParsedTest]


class Script(Runner):
    name = "script"
    command_pattern = r"\{results_path\}"
    precedence = Precedence.OWN_PARSER
    weaker = True
    protected = JUnit.protected
    runs_any_language = True

    def launch(self) -> Launch:
        return Launch(self.through_file(self.command, "{results_path}", "results.json"))

    def read(self, data: bytes, status: int, log: str) -> Report:
        try:
            entries = Parsed.model_validate_json(data).tests if data else []
        except ValidationError:
            raise ValueError('it is not {"tests": [{"name": ..., "status": ...}]}') from None
        results = Results()
        for entry in entries:
            results.add(entry.name, _STATUSES.get(entry.status.upper(), "failed"))
        may_fail = [entry.name for entry in entries if entry.status.upper() in ("XFAIL", "XPASS")]
        return Report(results=results, may_fail=tuple(may_fail))
