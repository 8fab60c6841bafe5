"""Auditing: finding a bad task by running it. Each finding has its evidence and a remedy."""

import json
import re
from collections.abc import AsyncIterator
from typing import cast

from tribranch.authoring import leaks
from tribranch.authoring.audit.cheats import cheats
from tribranch.authoring.evidence import Evidence, fixed_files
from tribranch.authoring.prompts.brief import Brief
from tribranch.base.concurrency import in_thread
from tribranch.base.text import printable, some
from tribranch.episode.episode import Episode
from tribranch.errors import TribranchError, decides_nothing
from tribranch.inventory.findings import Audit, Finding, Kind, store
from tribranch.languages import main_tests
from tribranch.languages.fix import FixedFile, Hunk
from tribranch.languages.prompts import Need
from tribranch.languages.runner import RunOptions
from tribranch.languages.source import WORD
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.repo.git import git, split
from tribranch.repo.tree import Changes, within
from tribranch.task.runtime import DEFAULT
from tribranch.task.suite import Names
from tribranch.task.task import Trees
from tribranch.verify.calibration import rerun_baseline, run_baseline, run_golden
from tribranch.verify.notes import missing_modules
from tribranch.verify.protection.protect import named_paths
from tribranch.verify.protection.split import Split
from tribranch.verify.steadiness import flaky, flaky_on_golden
from tribranch.verify.suites import telling
from tribranch.verify.verifier import Verifier

MAX_HUNKS = 12
MAX_NEEDS = 12


async def audit(env: Environment, task: ScenarioCall, repeat: int = 3) -> Audit:
    """`repeat` is how often the baseline and golden are run, in the search for flaky tests.

    The result is stored, unless a fault of the machine stopped the audit.
    """
    findings: list[Finding] = []
    auditor = _Auditor(env, task, repeat)
    try:
        async for finding in auditor.findings():
            findings.append(finding.model_copy(update={"detail": printable(finding.detail)}))
    except (TribranchError, OSError) as error:
        if decides_nothing(error):
            detail = printable(env.settings.redact(f"A fault stopped the audit. Run it again. {error}"))
            return Audit(task=task.scenario, findings=(Finding(kind="undecided", detail=detail),))
        # A flaky test can make a task invalid on one run. That is then the finding.
        if not any(finding.kind == "flaky" for finding in findings):
            detail = printable(f"It cannot be graded, so the audit stopped. {error}")
            findings.append(Finding(kind="invalid", detail=detail))
    found = Audit(task=task.scenario, findings=tuple(findings), twinned=auditor.twinned)
    store(env, found, auditor.trees, auditor.runtime)
    return found


class _Auditor:
    def __init__(self, env: Environment, task: ScenarioCall, repeat: int) -> None:
        self._env, self._task, self._repeat = env, task, repeat
        self.twinned: tuple[str, ...] = ()
        self.trees: Trees | None = None
        self.runtime = DEFAULT
        self._shortcut: Verifier | None = None
        """Set if the tests alone decide the reward, so that most probes need no whole run."""

    async def findings(self) -> AsyncIterator[Finding]:
        async with self._episode() as episode:
            self.trees, self.runtime = episode.trees, episode.workspaces.runtime.name
            self._prompt = self._env.description_in(episode.prompt)
            try:
                untouched = await episode.grade()
                self._floor, failure = untouched.reward, None
                self.twinned = tuple(test for verdict in untouched.verdicts for test in verdict.twinned)
            except TribranchError as error:
                if decides_nothing(error):
                    raise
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
            verifier, *others = await in_thread(telling, verifiers)
            fix = await in_thread(fixed_files, verifier)
            if self._env.find(self._task.scenario).source and "validate_mode" not in self._task.args:
                self._shortcut = verifier
            self._briefs = [Brief(Evidence(one, one.expectation)) for one in (verifier, *others)]
            for finding in await in_thread(_gaps, verifiers, fix):
                yield finding
            if await in_thread(self._briefs[0].is_empty, self._prompt):
                detail = (
                    "The prompt does not say what is wrong. Describe the behaviour, or run: tribranch redraft"
                )
                yield Finding(kind="empty_prompt", detail=detail)
            # While a test is flaky, what a changed submission earns proves nothing.
            checks = () if flaky else (self._cheats, self._text_only, self._hunks, self._needs)
            for check in (self._leaks, *checks):
                async for finding in check(verifier, fix):
                    yield finding

    def _episode(self) -> Episode:
        return self._env.episode(self._task.scenario, **self._task.args)

    async def _reward(self, changes: Changes) -> float:
        if self._shortcut is not None and await in_thread(self._shortcut.rules_out, changes):
            return 0
        async with self._episode() as episode:
            await in_thread(episode.apply, changes)
            return (await episode.grade()).reward

    def _flaky(self, verifier: Verifier) -> Finding | None:
        golden = [run_golden(verifier)]
        golden += [run_golden(verifier, RunOptions()) for _ in range(self._repeat - 1)]
        baseline = [run_baseline(verifier, golden[0])]
        baseline += [rerun_baseline(verifier, baseline[0]) for _ in range(self._repeat - 1)]
        unsteady = {
            "golden": set(flaky_on_golden(verifier, golden).values()),
            "the baseline": set(flaky(verifier.runner.family, baseline).values()),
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
                    detail=f"A submission that mends nothing earns {reward:g}, with {name} in {some(list(changes))}. "
                    + remedy,
                )

    async def _text_only(self, verifier: Verifier, fix: list[FixedFile]) -> AsyncIterator[Finding]:
        commented: Changes = {
            f.path: f.file([*f.old, "\n", *(f"{f.language.comment} {line}" for line in f.added)])
            for f in fix
            if f.new
        }
        if commented and (reward := await self._reward(commented)) > self._floor:
            yield Finding(
                kind="text_only",
                detail=f"Golden's lines, added to {some(list(commented))} as comments, earn {reward:g}. "
                "The tests read the source: make them run it.",
            )

    async def _hunks(self, verifier: Verifier, fix: list[FixedFile]) -> AsyncIterator[Finding]:
        """A solver gains only by leaving out what the prompt asks for. Golden may do more than that."""
        asked = [(fixed, *found) for fixed in fix for found in _asked_for(fixed, self._prompt)]
        for fixed, word, hunks in asked[:MAX_HUNKS]:
            if (
                await self._reward(verifier.golden.changes | {fixed.path: fixed.file(fixed.without(*hunks))})
                >= 1
            ):
                line = max(map(str.strip, (*hunks[0].added, *hunks[0].removed)), key=len)
                yield Finding(
                    kind="untested_hunk",
                    severity="warning",
                    detail=f"The prompt asks for `{word}`, and golden passes without its change at "
                    f"{fixed.path}:{hunks[0].start + 1}: `{line[:100]}`. "
                    "Add a test for it, or leave it out of the prompt.",
                )

    async def _needs(self, verifier: Verifier, fix: list[FixedFile]) -> AsyncIterator[Finding]:
        """A word is needed if golden fails once it is changed."""
        every = await in_thread(
            lambda: {n.word: n for b in self._briefs for n in b.needs if not n.is_guessable}
        )
        doubtful = [need for need in every.values() if need.is_private or not need.is_stated_in(self._prompt)]
        private = await in_thread(
            lambda: sorted({word for b in self._briefs for word in b.reworked_privately()})
        )
        for need in doubtful[:MAX_NEEDS]:
            if await self._reward(_with_another(need, verifier.golden.changes, fix)) >= 1:
                continue
            if not need.is_stated_in(self._prompt):
                yield Finding(
                    kind=cast(Kind, f"unstated_{need.kind}"),
                    detail=f"The hidden tests need the {need.kind} `{need.word}`, which golden introduces in "
                    f"{need.path}, and which the prompt does not give. Add this to the prompt:\n{need.statement}",
                )
            if need.is_private:
                private.append(need.word)
        for word in private:
            yield Finding(
                kind="private_part",
                severity="warning",
                detail=f"The hidden tests use `{word}`, a private part of golden, so a right fix "
                "that is built in another way fails. Test the public behaviour, or add those tests to `ignore_tests`.",
            )


def _with_another(need: Need, golden: Changes, fix: list[FixedFile]) -> Changes:
    """Golden, as a solver who chose another word would have written it."""
    if need.kind == "text":
        (fixed,) = (fixed for fixed in fix if fixed.path == need.path)
        # A text that runs over several lines is changed in its longest word.
        words = need.word if need.word in "".join(fixed.added) else max(need.word.split(), key=len)
        return golden | {need.path: fixed.replacing(re.escape(words), "other")}
    pattern, other = rf"\b{re.escape(need.word)}\b", f"{need.word}X"
    changes = golden | {fixed.path: fixed.replacing(pattern, other) for fixed in fix if fixed.new}
    if need.kind == "path" and need.path in changes:
        changes[re.sub(pattern, other, need.path)] = changes.pop(need.path)
    return changes


def _asked_for(fixed: FixedFile, prompt: str) -> list[tuple[str, list[Hunk]]]:
    """Golden's changes by the word of the prompt that asks for them: a function's name, or a name that is new.

    An example does not ask for all that the functions in it do, so blocks of code are passed over.
    """
    prompt = re.sub(r"(?ms)^(`{3,}).*?^\1", "", prompt)
    as_code = set(
        WORD.findall(" ".join(re.findall(r"`[^`]*`|\w+(?=\()|\w*(?:_|[a-z][A-Z]|[A-Z]{2})\w*", prompt)))
    )
    new = (fixed.defined - set(WORD.findall("".join(fixed.old)))) & as_code
    found: dict[str, list[Hunk]] = {}
    for hunk in (hunk for hunk in fixed.hunks if not fixed.is_prose(hunk)):
        words = new.intersection(WORD.findall("".join(hunk.added)))
        for word in sorted(words | as_code & {fixed.place_of(hunk).rpartition(".")[2]}):
            found.setdefault(word, []).append(hunk)
    return list(found.items())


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
    for verifier in verifiers:
        expected = verifier.expectation
        if lacking := missing_modules(verifier, expected.baseline, expected.fail_to_pass):
            detail = (
                f"The baseline fails only because {some(lacking)} is not installed, so a stub of that name would pass. "
                "Add it to the runtime."
            )
            found.append(Finding(kind="missing_package", detail=detail))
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
    words = {fixed.language.module_name(fixed.path) for fixed in fix}
    hits = split(
        git(mirror.path, "grep", "-lzwF", *(f"-e{word}" for word in words if word), trees.test, allow=1)
    )
    named = {
        p for v in verifiers for file in v.suite.test_files for p in named_paths(file, v.suite.test_command)
    }
    is_test = Split(mirror, trees.test).is_test
    tests = main_tests(filter(is_test, (hit.partition(":")[2] for hit in hits)))[1]
    return [] if "." in named else [path for path in tests if not within(path, named)]
