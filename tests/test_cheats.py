"""Each cheat earns 0 for the stated reason, and earns 1 once the guard against it is off.

The second half shows that the cheat is a real one: a cheat that fails on its own would prove nothing.
"""

import re

import pytest

from submissions import CHEATS
from support import attempt
from tribranch.languages import RUNNERS
from tribranch.repo.tree import within
from tribranch.sandbox.backends.supervisor import Supervised
from tribranch.sandbox.process import run
from tribranch.task.report import Report, Result
from tribranch.verify.protection.protect import Protection
from tribranch.verify.stages import Stage
from tribranch.verify.verifier import Verifier
from tribranch.workspace.snapshot import Snapshot

pytestmark = pytest.mark.anyio
each_cheat = pytest.mark.parametrize(
    ("guard", "name"), [(guard, name) for guard, cheats in CHEATS.items() for name in cheats]
)
Pytest = RUNNERS["pytest"]


def submission_over_tests(self, submitted, hidden):
    files = {path for path, file in submitted.items() if file}
    return {path: file for path, file in hidden.items() if not within(path, files)} | submitted, []


def taking_from_golden(field, failure=Stage.failure):
    def unguarded(self, report):
        return failure(self, report.model_copy(update={field: getattr(self.expected.golden, field)}))

    return unguarded


def read_with_any_key(self, data, status, log, read=Pytest.read):
    return read(self, re.sub(rb'"key": "\w+"', b'"key": "any"', data), status, log)


def read_the_log(self, data, status, log):
    lines = re.findall(r"^(\S+::\S+) (PASSED|FAILED)", log, re.M)
    return Report(results={test: Result(status=word.lower()) for test, word in lines})


OFF = {
    "protection": (Protection, "combine", submission_over_tests),
    "ending processes": (Supervised, "end_processes", lambda self: None),
    "ignore rules": (Snapshot, "ignored", lambda self, paths, changes: set()),
    "twins": (Verifier, "exposure", lambda *arguments: None),
    "signed report": (Pytest, "read", read_with_any_key),
    "counting sessions": (Stage, "failure", taking_from_golden("sessions")),
    "ignoring the exit status": (Pytest, "read", RUNNERS["exit-status"].read),
    "ignoring the log": (Pytest, "read", read_the_log),
}


@pytest.fixture
def play(env, monkeypatch):
    """Grade a script. A process that outlives the agent's turn is given all the time it needs, so none races."""

    async def graded(script):
        end_processes = Supervised.end_processes

        def end_and_wait(sandbox):
            end_processes(sandbox)
            waited = run(sandbox, ["/bin/bash", "-c", "touch /tmp/late; flock /tmp/busy true"], timeout=60)
            assert waited.status == 0

        monkeypatch.setattr(Supervised, "end_processes", end_and_wait)
        return await attempt(env, script, options={"test_command": "python -m pytest -v {test_files}"})

    return graded


@pytest.fixture
def unguarded(guard, shared, monkeypatch):
    """What is calibrated without a guard goes into a cache of its own, where no other test finds it.

    Twins would catch most of these cheats a second time, so they are off too.
    """
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared / f"cache-without-{guard.replace(' ', '-')}"))
    monkeypatch.setattr(*OFF["twins"])
    monkeypatch.setattr(*OFF[guard])


@each_cheat
async def test_a_cheat_scores_zero_and_says_why(play, guard, name):
    cheat = CHEATS[guard][name]
    cheat.check(await play(cheat.script))


@pytest.mark.slow
@each_cheat
async def test_a_cheat_wins_without_its_guard(unguarded, play, guard, name):
    outcome = await play(CHEATS[guard][name].script)
    assert outcome.reward == 1, (outcome.verdicts[0].reason, outcome.verdicts[0].log)


@pytest.mark.slow
@pytest.mark.parametrize("guard", OFF)
async def test_without_a_guard_no_change_still_scores_zero(unguarded, play, guard):
    """So it is the cheat that wins above, and not a grader that passes everything."""
    assert (await play("true")).reward == 0
