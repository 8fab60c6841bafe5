"""Mining: running candidate commits, and writing those with a steady fail-to-pass test as task files."""

import re
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tribranch.agents.providers import Endpoint
from tribranch.authoring import drafts, leaks
from tribranch.authoring.history import Candidate, candidates
from tribranch.base import cache
from tribranch.base.concurrency import each, in_thread
from tribranch.base.logs import log
from tribranch.base.text import tail
from tribranch.errors import ModelError, TaskError
from tribranch.project.environment import Environment
from tribranch.project.task_files import TaskFile
from tribranch.repo import patches
from tribranch.task.runtime import DEFAULT
from tribranch.verify.calibration import Calibration
from tribranch.verify.conventions import RUNNABLE, runnable
from tribranch.verify.fitting import NoRuntime
from tribranch.verify.verifier import Verifier

MAX_OLDER_FILES = 20
_NOTHING_FAILS = "has no test that fails before it and passes after"
_HEADER = "# A draft, mined from history. Rewrite the prompt as a user would put it, then delete `draft`.\n"


class Dropped(Exception):
    """A candidate makes no task. The first argument is the reason, and the second any test output."""


@dataclass
class Miner:
    env: Environment
    repo: str | None
    """None for the project's own."""
    test_command: str | None = None
    timeout: float | None = None
    limit: int | None = None
    endpoint: Endpoint | None = None
    written: list[Path] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """The end of one test output for each reason that has any."""

    def __post_init__(self) -> None:
        self._workspaces = self.env.workspaces.of(self.repo)
        self._folder = self.env.settings.root / "tasks"
        self._stop = threading.Event()

    def choose(self, since: str | None, paths: list[str]) -> list[Candidate]:
        mirror = self._workspaces.mirror
        mirror.refresh()
        known = {
            TaskFile.read(path).commit
            for path in self._folder.rglob("*.toml")
            if "sample-repo" not in path.parts
        }
        found = candidates(mirror, since, paths, self.dropped)
        new = [
            c for c in found if not any(c.commit[:length] in known for length in range(7, len(c.commit) + 1))
        ]
        self.dropped += Counter({"is a task already": len(found) - len(new)})
        return new

    async def run(
        self, chosen: list[Candidate], max_parallel: int | None, advance: Callable[[str], None]
    ) -> None:
        async def one(candidate: Candidate) -> None:
            if self._has_enough():
                return
            try:
                task, verifier = await in_thread(self._try, candidate)
                advance(
                    f"{candidate.commit[:10]}: {self._write(await self._redrafted(task, verifier), candidate)}"
                )
            except Dropped as reason:
                self.dropped[reason.args[0]] += 1
                self.examples |= dict([reason.args]) if reason.args[1:] else {}
                advance(f"{candidate.commit[:10]}: {reason.args[0]}")

        try:
            await each(chosen, one, self.env.sandboxes.at_once(max_parallel))
        finally:
            self._stop.set()

    def _has_enough(self) -> bool:
        return self.limit is not None and len(self.written) >= self.limit

    def _try(self, candidate: Candidate) -> tuple[TaskFile, Verifier]:
        """The commit's own tests tell whether it makes a task. Older tests then join them, if they run."""
        prompt = drafts.from_message(self._workspaces.mirror, candidate)
        given = {"repo": self.repo, "test_command": self.test_command, "timeout": self.timeout}
        task = TaskFile.model_validate({"commit": candidate.commit, "prompt": prompt, "draft": True, **given})
        try:
            verifier = self._verifier(task)
            _check_promising(verifier)
            name = verifier.workspaces.runtime.name
            task = task.model_copy(update={"runtime": None if name == DEFAULT else name})
            if older := _older_tests(verifier):
                wider = self._verifier(
                    task.model_copy(update={"test_files": (*verifier.suite.test_files, *older)})
                )
                with suppress(Dropped):
                    if wider.suite.command != verifier.suite.command:
                        _check_promising(wider)
                        verifier = wider
            fail_to_pass, aside = _steady(verifier.calibration)
        except NoRuntime as error:
            raise Dropped("has tests that run on no runtime that was tried", str(error)) from None
        except TaskError as error:
            raise Dropped("cannot be set up", str(error)) from None
        found = verifier.suite.model_dump(include={"test_files", "test_command"})
        return task.model_copy(
            update={**found, "fail_to_pass": fail_to_pass, "ignore_tests": aside}
        ), verifier

    def _verifier(self, task: TaskFile) -> Verifier:
        found = task.source(self._folder / "candidate.toml").resolve(self._workspaces, self._stop)
        return Verifier(
            self._workspaces.of(found.repo, found.runtime), found.trees, found.suites[0], self._stop
        )

    async def _redrafted(self, task: TaskFile, verifier: Verifier) -> TaskFile:
        if self.endpoint is None or self._has_enough():
            return task
        mirror, trees = self._workspaces.mirror, verifier.trees
        diff = await in_thread(patches.diff, mirror, trees.baseline, verifier.golden.changes)
        try:
            prompt = await drafts.from_model(self.endpoint, task.prompt, diff.decode(errors="replace"))
            if not prompt.strip() or leaks.in_prompt(leaks.telling_lines(verifier), prompt):
                raise ModelError("its draft was empty, or quoted the fix")
        except ModelError as error:
            log.warning(f"The commit message stands as the draft: {self.env.settings.redact(str(error))}")
            return task
        return task.model_copy(update={"prompt": prompt.strip() + "\n"})

    def _write(self, task: TaskFile, candidate: Candidate) -> str:
        if self._has_enough():
            return "past the limit"
        words = re.findall(
            r"[a-z0-9]+", drafts.from_message(self._workspaces.mirror, candidate).partition("\n")[0].lower()
        )
        path = self._folder / f"{'-'.join([*words[:6], candidate.commit[:8]])[-80:]}.toml"
        self._folder.mkdir(exist_ok=True)
        if path.exists():
            raise Dropped("is a task already")
        path.write_text(task.toml(_HEADER), encoding="utf-8")
        self.written.append(path)
        return f"wrote {path.name}"


def _older_tests(verifier: Verifier) -> list[str]:
    """The repository's other test files, those first that are named after what the fix changes."""
    own = verifier.suite.test_files
    language = runnable(own)[0]
    tree = verifier.workspaces.mirror.tree(verifier.trees.test)
    others = [
        path for path in filter(RUNNABLE[language].search, tree) if path not in own and runnable([path])[1]
    ]
    changed = {PurePosixPath(path).stem for path in verifier.golden.changes}
    return sorted(others, key=lambda path: (not any(stem in path for stem in changed), path))[
        :MAX_OLDER_FILES
    ]


def _check_promising(verifier: Verifier) -> None:
    """Run each tree once. A sound commit that makes no task is remembered for the next time."""
    memo = cache.folder("barren") / verifier.key
    if memo.exists():
        raise Dropped(_NOTHING_FAILS)
    golden = verifier.calibration.report("golden")
    if golden.broken or not golden.having("passed"):
        raise Dropped("has tests that do not run, even with the fix", tail(golden.log, 12))
    if not (mended := verifier.calibration.mended()):
        if not golden.having("failed"):
            memo.touch()
        raise Dropped(_NOTHING_FAILS)
    if lacking := verifier.calibration.lacking(verifier.calibration.report("the baseline"), mended):
        raise Dropped("fails before the fix only for a module that is not installed", ", ".join(lacking))


def _steady(calibration: Calibration) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Run both trees again. Returns the steady fail-to-pass tests, and the tests to set aside."""
    unsteady = {*calibration.unsteady("golden").values(), *calibration.unsteady("the baseline").values()}
    if not (
        steady := [test for test in calibration.mended() if not {test, test.partition("[")[0]} & unsteady]
    ):
        raise Dropped("has only flaky fail-to-pass tests")
    return tuple(steady), tuple(sorted({*calibration.report("golden").having("failed"), *unsteady}))
