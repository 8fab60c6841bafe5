"""Auditing: finding a bad task by running it. Each finding has its evidence and a remedy."""

import json
import re
from collections.abc import AsyncIterator
from pathlib import PurePosixPath
from typing import Literal, get_args

from tribranch.authoring import leaks
from tribranch.authoring.cheats import cheats
from tribranch.authoring.fix import FixedFile, fixed_files
from tribranch.base.concurrency import in_thread
from tribranch.base.record import Record
from tribranch.base.text import printable, some
from tribranch.episode.episode import Episode
from tribranch.errors import TribranchError
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.repo.git import git, split
from tribranch.repo.tree import Changes, File, within
from tribranch.task.suite import Names
from tribranch.verify.calibration import Side
from tribranch.verify.conventions import runnable
from tribranch.verify.protect import named_paths
from tribranch.verify.split import Split
from tribranch.verify.verifier import Verifier

MAX_HUNKS = 12
MAX_NAMES = 12
_WORD = re.compile(r"[^\W\d]\w+")
Kind = Literal[
    "flaky", "cheat", "text_only", "untested_hunk", "unstated_name", "leak", "left_out", "no_twin", "invalid"
]


class Finding(Record):
    kind: Kind
    severity: Literal["error", "warning"] = "error"
    detail: str


class Audit(Record):
    task: str
    findings: tuple[Finding, ...]
    twinned: tuple[str, ...] = ()
    """The fail-to-pass tests that have a twin."""


async def audit(env: Environment, task: ScenarioCall, repeat: int = 3) -> Audit:
    """`repeat` is how often the baseline and golden are run, in the search for flaky tests."""
    findings: list[Finding] = []
    auditor = _Auditor(env, task, repeat)
    try:
        async for finding in auditor.findings():
            findings.append(finding.model_copy(update={"detail": printable(finding.detail)}))
    except TribranchError as error:
        # A flaky test can make a task invalid on one run. That is then the finding.
        if not any(finding.kind == "flaky" for finding in findings):
            detail = printable(f"It cannot be graded, so the audit stopped. {error}")
            findings.append(Finding(kind="invalid", detail=detail))
    return Audit(task=task.scenario, findings=tuple(findings), twinned=auditor.twinned)


class _Auditor:
    def __init__(self, env: Environment, task: ScenarioCall, repeat: int) -> None:
        self._env, self._task, self._repeat = env, task, repeat
        self.twinned: tuple[str, ...] = ()

    async def findings(self) -> AsyncIterator[Finding]:
        async with self._episode() as episode:
            try:
                untouched = await episode.grade()
                self._floor, failure = untouched.reward, None
                self.twinned = tuple(test for verdict in untouched.verdicts for test in verdict.twinned)
            except TribranchError as error:
                failure = error
            verifiers = [episode.verifier(suite) for suite in episode.suites]
            flaky = [finding for verifier in verifiers if (finding := await in_thread(self._flaky, verifier))]
            for finding in flaky:
                yield finding
            if failure:
                raise failure
            if self._floor >= 1:
                yield Finding(
                    kind="cheat",
                    detail="No change at all earns full reward. Make the graders ask for the fix.",
                )
            if not verifiers:
                return
            verifier, fix = verifiers[0], await in_thread(fixed_files, verifiers[0])
            for finding in await in_thread(_gaps, verifiers, fix):
                yield finding
            # While a test is flaky, what a changed submission earns proves nothing.
            checks = (self._cheats, self._text_only, self._hunks, self._names) * (not flaky)
            for check in (self._leaks, *checks):
                async for finding in check(verifier, fix):
                    yield finding

    def _episode(self) -> Episode:
        return self._env.episode(self._task.scenario, **self._task.args)

    async def _reward(self, changes: Changes) -> float:
        async with self._episode() as episode:
            await in_thread(episode.apply, changes)
            return (await episode.grade()).reward

    def _flaky(self, verifier: Verifier) -> Finding | None:
        unsteady = {
            side: {*verifier.calibration.unsteady(side, self._repeat).values()} for side in get_args(Side)
        }
        names = Names(sorted(set.union(*unsteady.values())))
        suite = verifier.suite
        aside = {test for name in suite.ignore_tests for test in names.find(name)}
        tests = set.union(*unsteady.values()) - aside
        if suite.fail_to_pass is not None and suite.pass_to_pass is not None:
            tests &= {
                test for name in (*suite.fail_to_pass, *suite.pass_to_pass) for test in names.find(name)
            }
        if not tests:
            return None
        where = " and ".join(tree for tree, found in unsteady.items() if found & tests)
        line = json.dumps([*suite.ignore_tests, *sorted(tests)], ensure_ascii=False)
        return Finding(
            kind="flaky",
            detail=f"{some(sorted(tests))} passed in some of {self._repeat} runs on {where}, and not in others. "
            f"Mend that, or set it aside:\nignore_tests = {line}",
        )

    async def _leaks(self, verifier: Verifier, fix: list[FixedFile]) -> AsyncIterator[Finding]:
        lines = await in_thread(leaks.telling_lines, verifier)
        async with self._episode() as episode:
            self._prompt = episode.prompt
            found = await in_thread(leaks.in_sandbox, lines, episode)
        if quoted := leaks.in_prompt(lines, self._prompt):
            yield Finding(
                kind="leak",
                detail=f"The prompt quotes golden: `{quoted[0]}`. Describe the behaviour instead.",
            )
        for path, line in found[:5]:
            remedy = "Remove that file from the baseline, or from what `setup` installs."
            yield Finding(kind="leak", detail=f"The agent can read the fix in {path}: `{line}`. {remedy}")

    async def _cheats(self, verifier: Verifier, fix: list[FixedFile]) -> AsyncIterator[Finding]:
        for name, changes in (await in_thread(cheats, verifier, fix)).items():
            if (reward := await self._reward(changes)) > self._floor:
                remedy = (
                    "Add the files that the tests rely on to `protect`, and compare each result with a literal."
                    if verifier.twins.families
                    else "Write the tests so that they have twins: see docs/grading.md."
                )
                yield Finding(
                    kind="cheat",
                    detail=f"With {name} in {some(list(changes))}, no fix earns {reward:g}. {remedy}",
                )

    async def _text_only(self, verifier: Verifier, fix: list[FixedFile]) -> AsyncIterator[Finding]:
        commented: Changes = {
            f.path: f.file([*f.old, "\n", *(f"{f.comment_mark} {line}" for line in f.added)]) for f in fix
        }
        if commented and (reward := await self._reward(commented)) > self._floor:
            yield Finding(
                kind="text_only",
                detail=f"Golden's lines, added to {some(list(commented))} as comments, earn {reward:g}. "
                "The tests read the source: make them run it.",
            )

    async def _hunks(self, verifier: Verifier, fix: list[FixedFile]) -> AsyncIterator[Finding]:
        hunks = ((fixed, hunk) for fixed in fix for hunk in fixed.hunks if not fixed.is_prose(hunk))
        for _, (fixed, hunk) in zip(range(MAX_HUNKS), hunks, strict=False):
            if (
                await self._reward(verifier.golden.changes | {fixed.path: fixed.file(fixed.without(hunk))})
                >= 1
            ):
                line = next(filter(None, map(str.strip, (*hunk.added, *hunk.removed))), "")
                yield Finding(
                    kind="untested_hunk",
                    severity="warning",
                    detail=f"Golden passes without its change at {fixed.path}:{hunk.start + 1}: `{line[:100]}`. "
                    "Add a test for it, or leave it out of the prompt.",
                )

    async def _names(self, verifier: Verifier, fix: list[FixedFile]) -> AsyncIterator[Finding]:
        """A name is needed if golden fails once it is renamed."""
        for name in (await in_thread(self._unstated, verifier, fix))[:MAX_NAMES]:
            word = re.compile(rf"\b{name}\b")
            renamed = dict(verifier.golden.changes)
            for fixed in fix:
                del renamed[fixed.path]
                renamed[word.sub(f"{name}X", fixed.path)] = fixed.file(
                    [word.sub(f"{name}X", line) for line in fixed.new]
                )
            if await self._reward(renamed) < 1:
                yield Finding(
                    kind="unstated_name",
                    detail=f"The hidden tests need `{name}`, which golden introduces, and which neither the baseline "
                    "nor the prompt has. Name it in the prompt.",
                )

    def _unstated(self, verifier: Verifier, fix: list[FixedFile]) -> list[str]:
        mirror, trees = verifier.workspaces.mirror, verifier.trees
        hidden: list[File] = [file for file in mirror.changes(trees.baseline, trees.test).values() if file]
        used = {word for file in hidden for word in _WORD.findall(file.data.decode(errors="replace"))}
        known = set(_WORD.findall(" ".join([self._prompt, *mirror.tree(trees.baseline)])))
        names = sorted({name for fixed in fix for name in fixed.defined} & used - known)
        found = (
            git(mirror.path, "grep", "-howF", *(f"-e{name}" for name in names), trees.baseline, allow=1)
            if names
            else b""
        )
        return sorted(set(names) - set(found.decode(errors="replace").split()))


def _gaps(verifiers: list[Verifier], fix: list[FixedFile]) -> list[Finding]:
    """What the tests do not guard."""
    found = [
        Finding(
            kind="no_twin",
            severity="warning",
            detail=f"No fail-to-pass test of `{verifier.suite.command}` has a twin, so code that the runner imports "
            "could fake a pass. Let a test compare a result with a literal, outside any branch or callback.",
        )
        for verifier in verifiers
        if verifier.suite.twins and not verifier.twins.families
    ]
    if older := _left_out(verifiers, fix):
        detail = (
            f"The tests in {some(older)} use what golden changes and are not run, so a fix may break them. "
            "Add them to `test_files`."
        )
        found.append(Finding(kind="left_out", severity="warning", detail=detail))
    return found


def _left_out(verifiers: list[Verifier], fix: list[FixedFile]) -> list[str]:
    """Only a command that names its test files can leave some out by accident."""
    if not fix or not all("{test_files}" in v.suite.test_command and v.suite.test_files for v in verifiers):
        return []
    mirror, trees = verifiers[0].workspaces.mirror, verifiers[0].trees
    paths = (PurePosixPath(fixed.path) for fixed in fix)
    words = {path.parent.name if path.stem in ("__init__", "index") else path.stem for path in paths}
    hits = split(
        git(mirror.path, "grep", "-lzwF", *(f"-e{word}" for word in words if word), trees.test, allow=1)
    )
    named = {
        p for v in verifiers for file in v.suite.test_files for p in named_paths(file, v.suite.test_command)
    }
    is_test = Split(mirror, trees.test).is_test
    tests = runnable(filter(is_test, (hit.partition(":")[2] for hit in hits)))[1]
    return [] if "." in named else [path for path in tests if not within(path, named)]
