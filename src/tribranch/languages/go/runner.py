"""`go test`, read through its own `-json`. A test's name is package::TestName/subtest."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping
from shlex import quote
from typing import ClassVar

from pydantic import BaseModel, Field, ValidationError

from tribranch.languages.runner import Launch, Runner
from tribranch.task.report import Report, Results, Status
from tribranch.task.test_id import TestId

PROTECTED = ("*_test.go", "go.mod", "go.sum", "go.work", "go.work.sum")
_STATUSES: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
# A test that fails, and is set aside, must not stop what follows in the command. So the script hides the status.
# It does `-C` itself, since Go wants that first. What follows `-args` is the test binary's.
_SCRIPT = r"""
command -v go >/dev/null || exec go
flags=()
while (($#)) && [[ $1 != @(-|--)args ]]; do
  case $1 in
    -C | --C) cd "$2" || exit; shift ;;
    -C=* | --C=*) cd "${1#*=}" || exit ;;
    -failfast* | --failfast*) ;;
    *) flags+=("$1") ;;
  esac
  shift
done
go test -json -failfast=false "${flags[@]}" %(only)s "$@" >%(channel)s
exit 0
"""


class GoEvent(BaseModel):
    action: str = Field(alias="Action")
    package: str = Field("", alias="Package")
    test: str = Field("", alias="Test")
    output: str = Field("", alias="Output")


class GoTest(Runner):
    name = "go"
    command_pattern = r"(?<![\w/.-])go(\s+-C[=\s]+(?:'[^']*'|\"[^\"]*\"|\S+))?\s+test\b"
    verbose_options: ClassVar[Mapping[str, str]] = {"GOFLAGS": "-v"}
    protected = (*PROTECTED, "testdata", "vendor")

    @staticmethod
    def family(test: str) -> str:
        _, slash, subtest = TestId(test).qualified_name.partition("/")
        return test.removesuffix(slash + subtest)

    def launch(self) -> Launch:
        names = "|".join(TestId(test).qualified_name for test in self.options.only or ())
        script = _SCRIPT % {"only": quote(f"-run=^({names})$") if names else "", "channel": self.channel}
        command = re.sub(self.command_pattern, rf"bash {self.folder}/go-test\1", self.command)
        return Launch(command, {f"{self.folder}/go-test": script.encode()})

    def read(self, data: bytes, status: int, log: str) -> Report:
        results = Results()
        failed_packages = []
        printed: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=100))
        shown: deque[str] = deque(maxlen=2000)
        for line in data.split(b"\n"):
            try:
                event = GoEvent.model_validate_json(line)
            except ValidationError:
                continue  # before Go 1.24, a build failure is reported as plain text
            name = TestId.of(event.package, event.test)
            if event.output:
                printed[name].append(event.output[:1000])
                shown.append(event.output[:1000])
            elif event.action in _STATUSES and event.test:
                output = "".join(printed.pop(name, ()))
                results.add(name, _STATUSES[event.action], "" if event.action == "pass" else output)
            elif event.action == "fail":
                failed_packages.append(event.package)
        ran = {TestId(name).container for name in results}
        broken = None if ran else "did not build, or ran no test"
        for package in set(failed_packages) - ran:
            results.add(package, "failed", "".join(printed[TestId.of(package, "")]))
        return Report(results=results, broken=broken, log=("".join(shown) + log)[-200_000:])
