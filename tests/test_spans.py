"""A run of commits as one task."""

import pytest

from support import attempt, commit, git, put, repository
from tribranch.authoring.job import Job
from tribranch.authoring.pipeline import make_tasks
from tribranch.authoring.prompts.drafts import redraft
from tribranch.authoring.sources.commits import Commits
from tribranch.authoring.sources.history import CommitFilter
from tribranch.authoring.sources.triage import Triage
from tribranch.project.task_files import TaskFile

pytestmark = pytest.mark.anyio


def adding(repo, name, number, message, *, is_tested=True):
    files = {"sums.py": (repo / "sums.py").read_text() + f"def {name}(n):\n    return n * {number}\n"}
    if is_tested:
        files[f"tests/test_{name}.py"] = (
            f"import sums\ndef test_{name}():\n    assert sums.{name}(11) == {11 * number}\n"
        )
    commit(repo, files, message)


async def test_the_prompt_lists_each_change_that_is_tested(project):
    repo = repository(project.path.parent / "repo", {"sums.py": ""})
    adding(repo, "double", 2, "Numbers can be doubled")
    adding(repo, "tenfold", 10, "Numbers can grow tenfold", is_tested=False)
    adding(repo, "triple", 3, "Numbers can be tripled")
    env = project.load(repo=str(repo))
    job = Job(env)
    await make_tasks(job, Commits(job, Triage(job).choose_spans(CommitFilter(), 5)))
    (path,) = job.tally.written
    env.reload_tasks()
    task = TaskFile.read(path)
    _, first, second, _ = task.prompt.split("\n## ")
    assert (
        "doubled" in first and "double(11) == 22" in first and "tripled" in second and "triple(11)" in second
    )
    assert (task.kind, task.size) == ("span", 6) and "tenfold" not in task.prompt

    half = put("sums.py", "def double(n): return n + n\n")
    whole = half + put("sums.py", "def triple(n): return n + n + n\n", ">>")
    assert [(await attempt(env, work, path.stem)).reward for work in (half, whole)] == [0, 1]
    assert (await redraft(env, env(path.stem)))[1] == "is up to date"
    assert len(Triage(Job(env)).choose()) == 2


def test_releases_come_first_and_a_long_one_is_cut_evenly(project):
    repo = repository(project.path.parent / "repo", {"sums.py": ""})
    git(repo, "tag", "v0")
    tags = {1: "v1", 3: "v2", 9: "v3"}
    for number in range(1, 12):
        adding(repo, f"times_{number}", number, f"Times {number}")
        if number in tags:
            git(repo, "tag", "-am", "Release", tags[number])
    job = Job(project.load(repo=str(repo)))

    def spans(most, **wanted):
        found = Triage(job).choose_spans(CommitFilter(**wanted), most)
        return [
            tuple(int(git(repo, "rev-list", "--count", end)) - 1 for end in (one.baseline, one.last))
            for one in found
        ]

    assert spans(4) == [(0, 3), (9, 11), (6, 9), (3, 6)]
    assert spans(9) == [(0, 9), (9, 11)] and spans(9, since="v2", until="v3") == [(3, 9)]
    project.configure(repo=str(repo))
    listed = project.cli("tribranch", "mine", "--span=9", "--min-size=5", "--dry-run").stdout
    assert "v0 to v3" in listed and "is too small" in listed
    project.cli("tribranch", "mine", "--span=9", "--max-size=1")
    assert "(v0 to v3) is too large" in project.cli("tribranch", "mine", "--why=v3").stdout
    assert "cannot go with" in project.cli("tribranch", "mine", "--span=2", "--commits=v1", status=2).stderr


def test_size_counts_code_that_is_new_or_gone(project):
    moved = "def first(n):\n    return n + 1\n"
    repo = repository(project.path.parent / "repo", {"sums.py": moved})
    new = {"sums.py": '"""Sums.\n\nOf all kinds.\n"""\n#Moved.\nfrom more import first\n', "more.py": moved}
    commit(repo, new | {"tests/test_more.py": "def test_it(): import more\n"})
    triage = Triage(Job(project.load(repo=str(repo))))
    assert [task.size for _, task in triage.preview(triage.choose())] == [1]
