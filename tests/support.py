"""Real repositories and projects for the tests, and the ways in which tests drive them."""

import base64
import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import commands
import tribranch
from tribranch.agents import resolve
from tribranch.agents.config import AgentConfig
from tribranch.project import scaffold
from tribranch.runs.evaluate import Evaluation, evaluate
from tribranch.runs.store import Run

ROOT = Path(__file__).parent.parent
OFFLINE = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def need(condition, reason):
    """Skip what this machine cannot run. Under .ci/run, nothing may be skipped."""
    if not condition:
        (pytest.fail if os.environ.get("SKIP_NOTHING") else pytest.skip)(reason)


def base_image():
    name = "tribranch-base:bookworm"
    ready = shutil.which("docker") and all(
        subprocess.run(["docker", *check], capture_output=True).returncode == 0
        for check in (["image", "inspect", name], ["buildx", "version"])
    )
    need(ready, "Docker, buildx or the base image is missing (.ci/run installs them)")
    return name


def sh(*argv, check=True, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, errors="replace", **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def git(repo, *arguments, **options):
    return sh(
        "git", "-C", repo, "-c", "user.name=T", "-c", "user.email=t@example.invalid", *arguments, **options
    )


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(repo, files, message="Change"):
    write_files(repo, files)
    git(repo, "add", "-fA")
    git(repo, "commit", "-qm", message, "--allow-empty")
    return git(repo, "rev-parse", "HEAD")


def repository(path, start, **branches):
    """`main` holds the first files, and each other branch is one commit on top."""
    path.mkdir(parents=True)
    git(path, "init", "-qb", "main")
    commit(path, start)
    for name, files in branches.items():
        git(path, "checkout", "-qb", name)
        commit(path, files)
        git(path, "checkout", "-q", "main")
    return path


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def processes(marker):
    """The ids of host processes whose command line holds the marker."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if marker.encode() in path.read_bytes().replace(b"\0", b" "):
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


BROKEN = "def area(width, height):\n    return width + height\n"
MENDED = "def area(width, height):\n    return width * height\n"
IMPORTS = "import unittest\n\nfrom shapes import area\nfrom tests.checks import same\n\n\n"
OLD_TESTS = IMPORTS + "def test_square_of_two():\n    same(area(2, 2), 4)\n"
NEW_TESTS = IMPORTS + (
    "def test_oblong():\n    same(area(2, 5), 10)\n\n\n"
    "class Flat(unittest.TestCase):\n    def test_line(self):\n        self.assertEqual(area(0, 3), 0)\n"
)
START = {
    ".gitignore": "*.log\n/out/\n",
    "shapes/__init__.py": "from .plane import area\n",
    "shapes/plane.py": BROKEN,
    "tests/__init__.py": "",
    "tests/checks.py": "def same(got, wanted):\n    assert got == wanted\n",
    "tests/test_old.py": OLD_TESTS,
}


def shapes_repository(path):
    return repository(
        path,
        START,
        test={"tests/test_new.py": NEW_TESTS},
        golden={"shapes/plane.py": MENDED},
        idle={"NOTES": "-"},
    )


SHAPES_TASK = '''
from env import env, make_prompt, setup_task
from grading import AgentPatchGrader, Grade, ValidateMode


@env.scenario("shapes")
async def shapes(
    base: str = "main", test: str = "test", golden: str = "golden", options: dict | None = None,
    hints_enabled: bool = False, validate_mode: ValidateMode | None = None,
):
    """Areas."""
    setup_task("shapes", base, test, golden, validate_mode)
    yield make_prompt("Mend area()." + " Multiply." * hints_enabled)
    options = {"test_files": ["tests"], **(options or {})}
    yield Grade.from_subscores([AgentPatchGrader.grade(weight=1, validate_mode=validate_mode, **options)]).score
'''


def put(path, text, mode=">"):
    """A shell command that writes a file."""
    return f"mkdir -p \"$(dirname '{path}')\"; echo {base64.b64encode(text.encode()).decode()} | base64 -d {mode} '{path}'\n"


FIX = put("shapes/plane.py", MENDED)


SETUP = """
python -m venv --without-pip .venv
printf '%s\\n' /opt/tribranch/lib/*/site-packages "$PWD" | tee .venv/lib/python3$(python -V | grep -o '\\.[0-9]*' | head -1)/site-packages/x.pth
echo $RANDOM$RANDOM > .venv/stamp; echo built > output.txt; echo home > ~/tool; mkdir -p ~/.cache; touch ~/.cache/wheel
"""


class Project:
    def __init__(self, path, samples=False, **settings):
        self.path = path
        scaffold.init(path)
        if not samples:
            shutil.rmtree(path / "tasks")
            (path / "tasks").mkdir()
        self.configure(**settings)

    def configure(self, **settings):
        lines = [
            line
            for line in (self.path / "pyproject.toml").read_text().splitlines()
            if line.split(" =")[0] not in settings
        ]
        (self.path / "pyproject.toml").write_text(
            "\n".join([*lines, *(f"{k} = {json.dumps(v)}" for k, v in settings.items()), ""])
        )
        return self

    def write(self, files):
        write_files(self.path, files)
        return self

    def load(self, **settings):
        return tribranch.load(self.path, **settings)

    def cli(self, *argv, status=0, input="", **variables):
        return cli(*argv, cwd=self.path, status=status, input=input, **variables)

    def start(self, *argv, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(argv, cwd=self.path, env=os.environ | variables, text=True, **pipes)


def cli(*argv, cwd, status=0, input="", **variables):
    argv = list(map(str, argv))
    options = {"cwd": cwd, "env": os.environ | variables, "input": input}
    if argv[0] in commands.MAINS:
        done = commands.call(argv, **options)
    else:
        done = subprocess.run(argv, capture_output=True, errors="replace", **options)
    done.text = done.stdout + done.stderr
    assert done.returncode == status and "Traceback (most" not in done.stderr, done.text
    return done


async def attempt(env, script, scenario="shapes", **arguments):
    """Run a script as the agent, and return the grade."""
    async with env.episode(scenario, **arguments) as episode:
        output = await episode.call_tool("bash", command=f"(set -e\n{script}\n); echo status $?")
        assert output.endswith("status 0"), output
        return await episode.grade()


def read_json(path):
    return json.loads(path.read_text())


QUIET = SimpleNamespace(expect=lambda total: None, finished=lambda result: None)


async def play_one(project, group=1, settings=None, **config):
    """Evaluate an agent on `shapes`, into run/, and return the first result."""
    env, run = project.load(model_retries=3, **settings or {}), Run(project.path / "run")
    config = AgentConfig(**config)
    await evaluate(
        env,
        run,
        Evaluation({"shapes": env("shapes")}, config, group, 1),
        resolve(config, env),
        QUIET,
    )
    return run.results()[0]
