"""`go test`, read through its own `-json`. A test's name is package::TestName/subtest."""

import functools
import re
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from itertools import chain
from posixpath import dirname
from shlex import join, quote
from typing import ClassVar

from pydantic import BaseModel, Field, ValidationError

from tribranch.languages.runner import Launch, Runner
from tribranch.task.report import Report, Results, Status
from tribranch.task.test_id import TestId

PROTECTED = ("*_test.go", "go.mod", "go.sum", "go.work", "go.work.sum")
_STATUSES: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_LONGEST_PATTERN = 100_000
"""Linux takes no longer argument."""
# A test that fails, and is set aside, must not stop what follows in the command. So the script hides the status.
# It does `-C` itself, since Go wants that first. What follows `-args` is the test binary's.
# A complaint of `go vet` would keep a package's tests from running, and is no test.
_SCRIPT = r"""
command -v go >/dev/null || exec go
flags=()
while (($#)) && [[ $1 != @(-|--)args ]]; do
  case $1 in
    -C | --C) cd "$2" || exit; shift ;;
    -C=* | --C=*) cd "${1#*=}" || exit ;;
    -failfast* | --failfast*) ;;
    ./...) flags+=(%(packages)s) ;;
    *) flags+=("$1") ;;
  esac
  shift
done
go test -json -failfast=false -vet=off -exec 'bash %(folder)s/test-binary' "${flags[@]}" %(only)s "$@" >%(channel)s
exit 0
"""
# A panic ends the binary. So it starts again without the tests that have begun, where Go is new enough for that.
_BINARY = r"""
printed=$(mktemp) skip=()
while :; do
  "$@" "${skip[@]}" 2>&1 | tee -a "$printed"
  status=${PIPESTATUS[0]}
  begun=$(awk '$1 == "\026===" && $3 !~ /\// && $2 != "NAME" { ran[$3] = $2 != "PAUSE" }
    END { for (name in ran) if (ran[name]) print name }' "$printed" | sort | paste -sd '|')
  [[ $status == 2 && $begun && $skip != "-test.skip=^($begun)\$" && $* != *-test.skip* ]] || exit "$status"
  skip=("-test.skip=^($begun)\$")
done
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

    @classmethod
    def files_of(cls, test: str, paths: Collection[str]) -> list[str]:
        """A package's path ends in that of its folder, unless it lies at the top of its module."""
        package = TestId(test).container
        by_folder = _tests_by_folder(tuple(paths))
        inside = [folder for folder in by_folder if package.endswith(f"/{folder}")]
        return by_folder[max(inside, key=len)] if inside else list(chain.from_iterable(by_folder.values()))

    def launch(self) -> Launch:
        wanted = list(map(TestId, self.options.only or ()))
        names = "|".join(test.qualified_name for test in wanted)
        script = _SCRIPT % {
            "only": quote(f"-run=^({names})$") if 0 < len(names) < _LONGEST_PATTERN else "",
            "packages": join(sorted({test.container for test in wanted})) or "./...",
            "channel": self.channel,
            "folder": self.folder,
        }
        command = re.sub(self.command_pattern, rf"bash {self.folder}/go-test\1", self.command)
        files = {"go-test": script, "test-binary": _BINARY}
        return Launch(command, {f"{self.folder}/{name}": text.encode() for name, text in files.items()})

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
                for test in {name, self.family(name)}:
                    printed[test].append(event.output[:1000])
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


@functools.lru_cache(4)
def _tests_by_folder(paths: tuple[str, ...]) -> dict[str, list[str]]:
    """The top comes first."""
    found = defaultdict(list)
    for path in sorted(paths, key=lambda path: path.count("/")):
        if path.endswith("_test.go"):
            found[dirname(path)].append(path)
    return found
