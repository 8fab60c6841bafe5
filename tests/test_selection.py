"""Listing tasks, choosing among them, and audits that go stale."""

import datetime
import json

import pytest

from support import MENDED, NEW_TESTS, START, commit, git, read_json, repository
from tribranch import UsageError
from tribranch.inventory import findings
from tribranch.inventory.listing import locate
from tribranch.inventory.selection import entries
from tribranch.task.selection import Selection

pytestmark = pytest.mark.anyio
REFS = 'baseline = "main"\ntest = "test"\ngolden = "golden"\nprompt = "Mend area."\n'
TASKS = {
    "tasks/old.toml": REFS + 'kind = "fix"\ndate = 2020-01-31\nsize = 3\ndraft = true\n',
    "tasks/big.toml": REFS + 'kind = "feature"\ndate = 2024-05-01\nsize = 90\n',
}


async def ids(env, **choice):
    return sorted(entry.id for entry in await entries(env, Selection(**choice)))


async def test_tasks_are_chosen_by_their_facts(project):
    env = project.write(TASKS).load()
    assert await ids(env, kind=[" Fix"]) == await ids(env, until=datetime.date(2020, 1, 31)) == ["old"]
    assert await ids(env, min_size=4) == ["big"]
    # A scenario that is written in Python states no facts, so they are measured.
    assert await ids(env, max_size=2) == await ids(env, since=datetime.date(2025, 1, 1)) == ["shapes"]
    with pytest.raises(UsageError, match="Did you mean 'feature'"):
        await ids(env, kind=["features"])


async def test_an_audit_goes_stale_when_the_file_or_a_ref_changes(project, tmp_path):
    repo = repository(
        tmp_path / "repo", START, test={"tests/test_new.py": NEW_TESTS}, golden={"shapes/plane.py": MENDED}
    )
    env = project.write(TASKS).load(repo=str(repo))
    for name in env.scenarios:
        found = [findings.Finding(kind="leak", detail="-")] * (name == "shapes")
        findings.store(
            env, findings.Audit(task=name, findings=found), (await locate(env, name))[1], "default"
        )

    async def states():
        return {entry.id: entry.audit for entry in await entries(project.load(repo=str(repo)))}

    assert await states() == {"big": "clean", "old": "clean", "shapes": "errors"}
    project.write({"tasks/big.toml": TASKS["tasks/big.toml"].replace("Mend", "Fix")})
    project.write({"tasks/old.toml": TASKS["tasks/old.toml"].replace("draft = true", "")})
    assert await ids(project.load(repo=str(repo)), clean=True) == ["old"]
    git(repo, "checkout", "-q", "test")
    commit(repo, {"tests/more.txt": ""})
    assert set((await states()).values()) == {"stale"}


@pytest.mark.slow
def test_the_commands_choose_and_warn_of_drafts(project):
    listed = json.loads(project.write(TASKS).cli("tribranch", "tasks", "--json", "--min-size=3").stdout)
    assert [(task["id"], task["date"], task["audit"]) for task in listed] == [
        ("big", "2024-05-01", "none"),
        ("old", "2020-01-31", "none"),
    ]
    done = project.cli("tribranch", "eval", "--agent=noop", "--kind=fix", "--output=run")
    assert "still drafts" in done.stderr and list(read_json(project.path / "run/run.json")["tasks"]) == [
        "old"
    ]
    assert "No task fits" in project.cli("tribranch", "eval", "--agent=noop", "--clean", status=2).text
