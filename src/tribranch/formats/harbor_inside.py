"""What an exported Harbor task runs, as root in its container: `prepare` at the build, `verify` at the end."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.errors import TribranchError
from tribranch.image import bake
from tribranch.sandbox.backends.engine import PRIVATE
from tribranch.sandbox.backends.uid import SeparateUsers
from tribranch.sandbox.base import AGENT_UID
from tribranch.settings import Settings
from tribranch.task.runtime import Runtime
from tribranch.task.suite import Suite
from tribranch.verify.verdict import reward
from tribranch.verify.verifier import Verifier
from tribranch.workspace.workspace import Workspace
from tribranch.workspace.workspaces import Workspaces

TESTS = Path("/tests")
LOGS = Path("/logs/verifier")


def _workspaces(repository: Path) -> Workspaces:
    """The container is the runtime's image, if it has one."""
    settings = Settings(
        **json.loads((repository / "settings.json").read_text()), repo=str(repository), sandbox="uid"
    )
    runtime = Runtime.model_validate_json((repository / "runtime.json").read_bytes())
    return Workspaces(settings).of(None, runtime.model_copy(update={"image": None}))


def prepare() -> None:
    bake.bake()
    workspaces = _workspaces(bake.REPOSITORY)
    (baseline,) = workspaces.mirror.pin("baseline")
    layout = replace(workspaces.layout(baseline), tree=workspaces.snapshot(baseline).tree)
    SeparateUsers(workspaces.settings).furnish(layout, AGENT_UID)
    bake.tidy_cache()


def verify() -> None:
    """A fault writes no reward, which Harbor records as an error."""
    with suppress(OSError):
        TESTS.chmod(0o700)
    trees_folder = Path(PRIVATE, "trees")
    trees_folder.mkdir(exist_ok=True)
    on_host("tar", "-xf", TESTS / "trees.tar", "-C", trees_folder)
    workspaces = _workspaces(trees_folder)
    trees = workspaces.trees("baseline", "test", "golden")
    assert isinstance(workspaces.backend, SeparateUsers)
    LOGS.mkdir(parents=True, exist_ok=True)
    try:
        with workspaces.backend.adopt(workspaces.layout(None)) as sandbox:
            submission = Workspace(sandbox, workspaces.snapshot(trees.baseline)).adopted().capture()
            suites = map(Suite.model_validate, json.loads((TESTS / "suites.json").read_text()))
            verdicts = [Verifier(workspaces, trees, suite).grade(submission) for suite in suites]
    finally:
        for planted in ("reward.json", "reward.txt"):
            cache.remove(LOGS / planted)
    for verdict in verdicts:
        print(verdict.log, verdict.reason, sep="\n")
    (LOGS / "reward.txt").write_text(f"{reward(verdicts):g}\n")


if __name__ == "__main__":
    os.umask(0o022)
    try:
        {"prepare": prepare, "verify": verify}[sys.argv[1]]()
    except TribranchError as error:
        sys.exit(f"{error.boundary} error: {error}")
