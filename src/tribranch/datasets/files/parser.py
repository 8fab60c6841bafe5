"""Usage: parser.py STDOUT STDERR OUTPUT. Turns the log of `pytest -v` into Anvil's JSON."""

import json
import re
import sys
from pathlib import Path

RESULT = re.compile(
    r"^\S+\.py::(.+?) (PASSED|FAILED|SKIPPED|ERROR|XFAIL)(?: \(.*\))? *(?:\[ *\d+%\])?$", re.M
)


def main(stdout: str, stderr: str, output: str) -> None:
    log = "\n".join(
        path.read_text(errors="replace") for path in map(Path, (stdout, stderr)) if path.is_file()
    )
    results = RESULT.findall(log)
    tests = [{"name": name, "status": status} for name, status in results]
    # A bare name stands for every case of that name, and passes only if they all do.
    cases: "dict[str, list[str]]" = {}  # noqa: UP037  (this runs under the image's Python, which may be old)
    for name, status in results:
        function = name.partition("[")[0]
        for bare in {function, function.rpartition("::")[2]} - {name}:
            cases.setdefault(bare, []).append(status)
    for bare, statuses in cases.items():
        tests.append(
            {"name": bare, "status": next((status for status in statuses if status != "PASSED"), "PASSED")}
        )
    Path(output).write_text(json.dumps({"tests": tests}, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:4])
