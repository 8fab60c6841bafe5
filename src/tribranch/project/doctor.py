"""Checking a backend by using it: does it start, isolate, hold its limits and grade?"""

import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from tribranch.base import cache
from tribranch.base.text import tail
from tribranch.errors import TribranchError
from tribranch.repo.git import init
from tribranch.repo.objects import commit
from tribranch.repo.tree import REGULAR, File
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.process import run
from tribranch.sandbox.shell import Shell
from tribranch.task.runtime import Runtime
from tribranch.task.suite import Suite
from tribranch.verify.verifier import Verifier
from tribranch.workspace.submission import Submission
from tribranch.workspace.workspaces import Workspaces

_DELEGATE = "Run as root, or in a cgroup of your own: systemd-run --user --scope tribranch ..."
_UNHELD = {
    "memory": "Nothing limits a sandbox's memory.",
    "processors": f"One episode can slow the others down. {_DELEGATE}",
    "processes": "An agent can start processes without end. Allow user namespaces, or use --sandbox docker.",
    "disk": "An agent can fill the disk that its sandbox is on. The embedded sandbox holds this limit.",
}
_MEMORY_MB = 192
_ONLINE = "grep -qE '^[^ ]+\\s+0{8}\\s' /proc/net/route && timeout 5 bash -c ': >/dev/tcp/example.com/443'"


class Check(NamedTuple):
    what: str
    result: Literal["ok", "not held", "FAILED"]
    detail: str = ""
    """How it is done, or how to mend it."""


def examine(workspaces: Workspaces) -> Iterator[Check]:
    """The task is a small one of our own, so that only the machine and the backend are on trial."""
    workspaces = workspaces.of(None, Runtime())
    try:
        with workspaces.open(None, "agent", threading.Event()) as workspace:
            yield Check("starts", "ok", workspaces.backend.name)
            yield from _isolation(workspace.sandbox, workspaces.settings.root)
            yield _timeout(workspace.sandbox)
            held = workspace.sandbox.quotas.held
    except TribranchError as error:
        yield Check("starts", "FAILED", str(error))
        return
    for name, advice in _UNHELD.items():
        yield (
            Check(f"limits {name}", "ok", held[name])
            if name in held
            else Check(f"limits {name}", "not held", advice)
        )
    if "memory" in held:
        yield _guarded("ends what passes its memory", lambda: _memory(workspaces))
    yield _guarded("grades", lambda: _grading(workspaces))


def _check(what: str, is_well: bool, advice: str) -> Check:
    return Check(what, "ok") if is_well else Check(what, "FAILED", advice)


def _guarded(what: str, find_fault: Callable[[], str | None]) -> Check:
    try:
        fault = find_fault()
    except TribranchError as error:
        fault = str(error)
    return _check(what, fault is None, fault or "")


def _isolation(sandbox: Sandbox, project: Path) -> Iterator[Check]:
    def succeeds(script: str) -> bool:
        return run(sandbox, ["/bin/bash", "-c", script], timeout=60).status == 0

    is_confined = succeeds("((EUID)) && [[ ! -w /usr/bin && ! -w /etc ]]")
    yield _check(
        "is not root", is_confined, "The agent can change system folders. Mend their modes in the image."
    )
    secrets = shlex.join(map(str, (project / "pyproject.toml", project / ".env", cache.folder("mirrors"))))
    is_seen = succeeds(f"for path in {secrets}; do [[ -r $path ]] && exit; done; exit 1")
    yield _check(
        "hides the project", not is_seen, "Move the project and the cache out of every `toolchains` folder."
    )
    if sandbox.layout.limits.network:
        yield Check("has no network", "not held", "The setting `network` is true.")
    else:
        yield _check(
            "has no network", not succeeds(_ONLINE), "The agent could fetch the fix. Use another backend."
        )


def _timeout(sandbox: Sandbox) -> Check:
    with closing(Shell(sandbox)) as shell:
        is_cut = shell.run("sleep 600", 1, 1000).status is None
        is_gone = shell.run("grep -qa 'sleep.60[0]' /proc/[0-9]*/cmdline", 60, 1000).status in (1, 2)
    return _check(
        "ends a command that hangs", is_cut and is_gone, "The sandbox needs bash 4.1, grep and a /proc."
    )


def _memory(workspaces: Workspaces) -> str | None:
    layout = workspaces.layout(None)
    layout = replace(layout, limits=layout.limits.model_copy(update={"max_memory_mb": _MEMORY_MB}))
    # `tail` keeps a line that never ends in memory.
    hog = f"{{ head -c {3 * _MEMORY_MB}M /dev/zero; sleep 3; }} | tail >/dev/null"
    with workspaces.backend.open(layout) as sandbox:
        is_ended = run(sandbox, ["/bin/bash", "-c", hog], timeout=120).status != 0
    return None if is_ended else f"A process took {3 * _MEMORY_MB} MB under a limit of {_MEMORY_MB}."


def _grading(workspaces: Workspaces) -> str | None:
    def files(**texts: str) -> dict[str, File]:
        return {f"{name}.py": File(REGULAR, text.encode()) for name, text in texts.items()}

    def write(folder: Path) -> None:
        init(folder, "--bare", "--initial-branch=baseline")
        base = commit(folder, None, files(answer="VALUE = 1\n"), "refs/heads/baseline")
        commit(
            folder,
            base,
            files(test_answer="import answer\ndef test(): assert answer.VALUE == 2\n"),
            "refs/heads/test",
        )
        commit(folder, base, files(answer="VALUE = 2\n"), "refs/heads/golden")

    workspaces = workspaces.of(str(cache.entry("doctor", "1", write)), Runtime())
    trees = workspaces.trees("baseline", "test", "golden")
    with workspaces.open(trees.baseline, "agent", threading.Event()) as workspace:
        workspace.shell.run("echo VALUE=2 >answer.py", 60, 1000)
        work = workspace.capture()
    verifier = Verifier(workspaces, trees, Suite(test_files=("test_answer.py",)))
    if not (right := verifier.grade(work)).passed:
        return f"Right work earned 0. {right.reason}\n{tail(right.log)}"
    return "An empty submission earned 1." if verifier.grade(Submission()).passed else None
