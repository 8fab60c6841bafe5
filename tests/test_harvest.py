"""One command makes and audits tasks of many repositories, goes on past a failure, and resumes."""

import codecs
import signal

import pytest

from support import Project, commit, repository, until
from tribranch import UsageError
from tribranch.authoring.harvest.plan import Lane, plan_round, read_repositories


def library(path):
    """It has two fixes to mine, and functions to break."""
    name = path.name
    source = "".join(f"def {name}{n}(x):\n    y = x * {n + 2}\n    return y + 1\n\n\n" for n in range(3))
    tests = "import sums\n"
    tests += "".join(f"\ndef test_{n}():\n    assert sums.{name}{n}(10) == {n + 2}1\n" for n in range(3))
    repo = repository(path, {"sums.py": source, "test_sums.py": tests})
    for word in ("upper", "title"):
        source += f"def {word}_{name}(text):\n    return text.{word}()\n\n\n"
        tests += (
            f"\ndef test_{word}():\n    assert sums.{word}_{name}('an ox') == {getattr('an ox', word)()!r}\n"
        )
        commit(
            repo,
            {"sums.py": source, "test_sums.py": tests},
            f"Add {word}_{name}, which gives a text in that case",
        )
    return repo


def listed(folder):
    for name in ("one", "two"):
        library(folder / name)
    (folder / "repos.txt").write_text("one\nmissing\ntwo\n")
    return folder / "repos.txt"


def tasks_in(project):
    return {path.name: path.read_text() for path in project.glob("tasks/*.toml")}


def harvested_in_spite_of_a_kill(folder):
    """The tasks. test_remote.py compares them with those that a cluster makes in one go."""
    command = ["tribranch", "harvest", folder / "repos.txt", "--tasks=3"]
    project = Project(folder / "killed", runtime="auto")
    with project.start(*command) as process:
        until(lambda: tasks_in(project.path), 300)
        process.send_signal(signal.SIGKILL)
    said = project.cli(*command).stdout
    tasks = tasks_in(project.path)
    assert "Tasks with no audit error: 3" in said and "missing: Cannot read the repository" in said
    assert {path.stem for path in project.path.glob("audits/*")} == {name[:-5] for name in tasks}
    for sign in ("commit = ", "baseline_patch = "):
        assert any(sign in text for text in tasks.values())
    return tasks


def test_effort_follows_yield_and_passes_from_a_way_that_is_spent():
    lanes = [
        Lane(repo="rich", way="mine", made=4, goal=4),
        Lane(repo="poor", way="mine", made=1, goal=4, dropped=40),
        Lane(repo="rich", way="carve", is_spent=True),
        Lane(repo="rich", way="mutate", made=5, unsound=1, goal=5),
        Lane(repo="broken", way="mutate", error="-"),
    ]
    plan_round(lanes, 100)
    assert [lane.goal - lane.made if lane.is_due else None for lane in lanes] == [28, 2, None, 61, None]


def test_a_list_as_people_save_it(tmp_path):
    path = tmp_path / "repos.txt"
    path.write_bytes(
        codecs.BOM_UTF8 + b'# ours\r\n\r\n  a b  \r\n"./a b/"\r\nhttps://example.invalid/c#d  # new\r\n'
    )
    assert read_repositories(path) == [str(tmp_path / "a b"), "https://example.invalid/c#d"]
    path.write_text("# none\n")
    with pytest.raises(UsageError, match="lists no repository"):
        read_repositories(path)
