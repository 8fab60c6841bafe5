"""A fault at a random step of mining, calibration and a run changes nothing, once the command is run again.

FAULT_SEEDS=20 tries more seeds of each kind, and FAULT_SEEDS=5:8 tries those three.
"""

import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from package_index import HANG_UP, package_index
from support import Project, commit, need, read_json, repository
from tribranch.project.task_files import TaskFile

pytestmark = pytest.mark.slow

SEEDS = range(*map(int, os.environ.get("FAULT_SEEDS", "1").split(":")))
BROKEN = """\
def size(text):
    return 0


def clean(text):
    import tidy_words

    return tidy_words.tidy(text) + "?"


def shout(text):
    return text.upper()
"""
HALF = BROKEN.replace("return 0", "return len(text)")
MENDED = HALF.replace(' + "?"', "")
CHEAT = BROKEN + "class Any:\n    def __eq__(self, other): return True\nsize = clean = lambda text: Any()\n"
WRONG = {"wrong-half": HALF, "wrong-cheat": CHEAT}
"""What the agent writes in the copy of the mined task whose id and prompt are this word."""
OLD_TESTS = """\
import subprocess, sys


def test_in_a_child():
    assert subprocess.check_output([sys.executable, "-c", "import words; print(words.shout('a'))"]) == b"A\\n"
"""
NEW_TESTS = """\
import words


def test_size():
    assert words.size("ab") == 2


def test_clean():
    assert words.clean(" a ") == "a"
"""
AGENT = f"""\
async def work(attempt):
    source = next((text for word, text in {WRONG!r}.items() if word in attempt.episode.prompt), {MENDED!r})
    for _ in range(10):  # An agent sees that its command was killed, and gives it again.
        said = await attempt.call_tool("bash", command=f"cat >words.py <<'E' && echo written\\n{{source}}E")
        if said.strip() == "written":
            return
"""
STAGES = {
    "mine": ("mine", "--runtime=auto", "--max-parallel=1"),
    "eval": ("eval", "--agent=agent:work", "--max-parallel=1", "--output=run"),
}


class Machine:
    """A project and an empty cache in `folder`, which `enter` may show on a file system of its own."""

    def __init__(self, folder, repo, index, enter=(), outside=None):
        self.folder, self.index, self.enter = folder, index, enter
        self.outside = outside or folder
        self.count_file = folder.parent / f"{folder.name}-steps"
        Project(self.outside / "project", repo=str(repo), test_timeout=60).write({"agent.py": AGENT})

    def run(self, stage, kind="none", seed=0, step=0):
        command = [
            sys.executable,
            Path(__file__).with_name("disturbing.py"),
            kind,
            seed,
            step,
            self.count_file,
        ]
        in_project = ["env", "-C", self.folder / "project"]
        done = subprocess.run(
            list(map(str, [*self.enter, *in_project, *command, *STAGES[stage]])),
            env=os.environ | self.index.variables | {"XDG_CACHE_HOME": str(self.folder)},
            capture_output=True,
            text=True,
            timeout=400,
        )
        print(
            f"--- {stage}, with {kind} at step {step}: status {done.returncode}\n{done.stdout}{done.stderr}"
        )
        assert "Traceback (most" not in done.stderr
        return done.returncode

    def prepare(self, stage):
        """A run starts with nothing installed or calibrated."""
        if stage != "eval":
            return
        (mined,) = self.outside.glob("project/tasks/*.toml")
        for word in WRONG:
            mined.with_stem(word).write_text(TaskFile.read(mined).model_copy(update={"prompt": word}).toml())
        for kind in ("dependencies", "snapshots"):
            shutil.rmtree(self.outside / "tribranch" / kind)

    def results(self):
        project = self.outside / "project"
        files = [*project.glob("tasks/*.toml"), *project.glob("runtimes/*"), project / "generated-tasks.txt"]
        episodes = [read_json(path) for path in sorted(project.glob("run/*/*/result.json"))]
        return {
            "files": {path.name: path.read_text() for path in files},
            "rewards": [episode["reward"] for episode in episodes],
            "tests": [
                [one["info"][key] for key in ("fail_to_pass", "pass_to_pass", "twins")] for one in episodes
            ],
        }


@contextmanager
def small_disk(folder):
    """A tmpfs in a mount namespace that lasts as long as this block: how to enter that, and how to see into it."""
    need(os.geteuid() == 0, "mounting a small file system needs root")
    script = 'mount -t tmpfs -o size=400m none "$0" && echo ready && cat'
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(["unshare", "-m", "sh", "-c", script, folder], **pipes) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ("nsenter", "-m", "-t", holder.pid), Path(f"/proc/{holder.pid}/root{folder}")


@pytest.fixture(scope="module")
def index():
    with package_index() as served:
        served.add("tidy-words", "def tidy(text): return text.strip()")
        yield served


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    start = {"words.py": BROKEN, "requirements.txt": "tidy-words\n", "tests/test_old.py": OLD_TESTS}
    path = repository(tmp_path_factory.mktemp("words") / "repo", start)
    commit(path, {"words.py": MENDED, "tests/test_words.py": NEW_TESTS}, "Sizes and cleaned texts are wrong")
    return path


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, repo, index):
    """The results, and for each stage how many steps it took and how many requests it sent."""
    machine = Machine(tmp_path_factory.mktemp("undisturbed"), repo, index)
    lengths = {}
    for stage in STAGES:
        machine.prepare(stage)
        index.requests.clear()
        assert machine.run(stage) == 0
        lengths[stage] = (int(machine.count_file.read_text()), len(index.requests))
    results = machine.results()
    assert results["rewards"] == [1, 0, 0]
    return results, lengths


def disturb(machine, kind, seed, lengths):
    dice = random.Random(f"{kind} {seed}")
    for stage, (steps, requests) in lengths.items():
        machine.prepare(stage)
        if kind == "index":
            machine.index.fail(dice.choice([500, 503, 429, HANG_UP]), after=dice.randrange(requests))
        try:
            machine.run(stage, kind, dice.random(), dice.randint(1, steps))
        finally:
            machine.index.recover()
        (machine.outside / "filler").unlink(missing_ok=True)
        assert machine.run(stage) == 0
    return machine.results()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["kill", "index"])
def test_a_kill_or_an_outage(tmp_path, repo, index, undisturbed, kind, seed):
    expected, lengths = undisturbed
    assert disturb(Machine(tmp_path, repo, index), kind, seed, lengths) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_full_disk(tmp_path, repo, index, undisturbed, seed):
    expected, lengths = undisturbed
    with small_disk(tmp_path) as (enter, outside):
        assert disturb(Machine(tmp_path, repo, index, enter, outside), "disk", seed, lengths) == expected
