"""What comes from the test ref, in the layouts that repositories really have."""

import pytest

from support import BROKEN, FIX, MENDED, START, attempt, put, read_json, repository
from tribranch import TaskError
from tribranch.languages.python.runners.pytest import Pytest
from tribranch.repo.mirror import Mirror
from tribranch.task.report import Report
from tribranch.task.suite import Suite
from tribranch.task.task import Trees
from tribranch.verify.protection.protect import Protection

pytestmark = pytest.mark.anyio
CHECK = "import plane\ndef test_it(): assert plane.area(2, 5) == 10\n"
IN_BACKEND = {
    "backend/plane.py": BROKEN,
    "backend/go.sh": "python -m pytest test_it.py",
    "backend/Makefile": "test:\n\tsh go.sh\n",
}
READS = "from app.plane import area\ndef test_it(): assert str(area(2, 5)) in open('app/fixtures/a').read() + open('want.txt').read()\n"

# Each: the baseline, the hidden test, golden's file, the command, and submissions with their rewards.
CONVENTIONS = {
    "after cd": (
        IN_BACKEND,
        {"backend/test_it.py": CHECK},
        "backend/plane.py",
        "cd backend && sh go.sh",
        {"echo true > backend/go.sh": 0, "touch backend/pytest.py": 0},
    ),
    "make -C": (
        IN_BACKEND,
        {"backend/test_it.py": CHECK},
        "backend/plane.py",
        "make -C backend test",
        {"echo test: > backend/Makefile": 0},
    ),
    "data beside tests": (
        {"app/__init__.py": "", "app/plane.py": BROKEN, "app/fixtures/a": "10", "want.txt": "10"},
        {"app/test_it.py": READS},
        "app/plane.py",
        "python -m pytest app",
        {"echo 7 > app/fixtures/a": 0, "echo 7 > want.txt": 0},
    ),
    "helpers that are source": (
        {
            "plane.py": "from helpers import area\n",
            "helpers.py": BROKEN,
            "testkit.py": "def same(a, b): assert a == b\n",
        },
        {"test_it.py": "import helpers, plane, testkit\ndef test_it(): testkit.same(plane.area(2, 5), 10)\n"},
        "plane.py",
        "python -m pytest",
        {put("helpers.py", MENDED): 1, "sed -i s/assert// testkit.py": 0},
    ),
    "a package called src": (
        {"src/__init__.py": "", "src/plane.py": BROKEN},
        {"tests/test_it.py": "from src " + CHECK},
        "src/plane.py",
        "python -m pytest",
        {put("src/numbers.py", MENDED) + "echo 'from .numbers import area' > src/plane.py": 1},
    ),
    "subtests": (
        {"plane.py": BROKEN},
        {
            "test_it.py": "import plane, unittest\nclass T(unittest.TestCase):\n  def test(self):\n    with self.subTest(): assert plane.area(2, 5) == 10\n"
        },
        "plane.py",
        "python -m pytest",
        {
            put("plane.py", "import unittest\ndef area(w, h): raise unittest.SkipTest"): 0,
            put("plane.py", MENDED): 1,
        },
    ),
}


@pytest.mark.parametrize("name", CONVENTIONS)
async def test_layouts(project, tmp_path, name):
    start, hidden, fixed, command, rewards = CONVENTIONS[name]
    env = project.load(repo=str(repository(tmp_path / "repo", start, test=hidden, golden={fixed: MENDED})))
    options = {"test_files": [], "test_command": command}
    assert {script: (await attempt(env, script, options=options)).reward for script in rewards} == rewards


PRODUCT, TESTS = "app/core.py", "tests/test_it.py"
PACKAGE_DATA = {"pyproject.toml": '[tool.setuptools.package-data]\napp = ["schemas/*.json"]\n'}

# Each: a file that a test names, the product's code, who opens the file on golden, other files, and whose it is.
DATA = [
    ("app/words/de.json", 'HERE / "words" / f"{language}.json"', [], {}, "agent"),
    ("app/words/de.json", 'HERE / "words" / f"{language}.json"', [TESTS], {}, "agent"),
    ("app/de.json", 'open(language + ".json")', [TESTS, PRODUCT], {}, "agent"),
    ("app/pages/a.html", 'path.join(__dirname, "pages", name)', [], {}, "agent"),
    ("app/pages/a.html", 'PackageLoader("app", "pages")', [TESTS], {}, "agent"),
    ("app/schemas/a.json", "", [TESTS], PACKAGE_DATA, "agent"),
    ("src/main/resources/a.xml", "", [], {"src/main/java/A.java": ""}, "agent"),
    ("app/templates/pyproject.toml", 'os.listdir(HERE / "templates")', [], {}, "agent"),
    ("app/words/expected.json", 'HERE / "words" / f"{language}.json"', [TESTS], {}, "tests"),
    ("app/fixtures/a.json", 'f"{language}.json"', [PRODUCT], PACKAGE_DATA, "tests"),
    ("app/samples/a.csv", "open(path)", [PRODUCT], PACKAGE_DATA, "tests"),
    ("data/a.json", 'reply["data"], f"{name}.json"', [TESTS], {}, "tests"),
    ("data/a.json", 'read("data/rates.json")', [], {}, "tests"),
    ("data/a.json", 'DATA = ROOT / "data"', [TESTS], {}, "tests"),
    ("app/a.json", 'f"{name}.json"', [TESTS], {"app/test_core.py": ""}, "tests"),
    ("app/pyproject.toml", "", [], {}, "tests"),
    ("examples/a.out", "", [TESTS], {"noxfile.py": 'glob("examples/*.py")'}, "tests"),
    ("app/shown/a.out", "global x  # see https://example.org/shown/", [TESTS], {}, "tests"),
]


@pytest.mark.parametrize(("path", "code", "openers", "others", "owner"), DATA)
def test_data_that_ships_is_the_agents_though_a_test_names_it(tmp_path, path, code, openers, others, owner):
    start = {"app/__init__.py": "", PRODUCT: code, path: "", **others}
    repo = repository(tmp_path / "r", start, test={TESTS: repr(path)}, golden={PRODUCT: f"{code}\n"})
    mirror = Mirror(str(repo))
    trees = Trees(*mirror.pin("main", "test", "golden"))
    seen = Report(reads=[(path, opener) for opener in openers])
    assert Protection(mirror, trees, Suite(), Pytest, (), seen).covers(path) == (owner == "tests")


async def test_ids_that_vary_make_the_task_invalid_and_not_the_work_wrong(project, tmp_path):
    hidden = "import os, pytest, shapes\n@pytest.mark.parametrize('x', [os.urandom(8).hex()])\ndef test_it(x): assert shapes.area(2, 5) == 10\n"
    repo = repository(
        tmp_path / "repo", START, test={"tests/test_it.py": hidden}, golden={"shapes/plane.py": MENDED}
    )
    with pytest.raises(TaskError, match="the result or the id varies"):
        await attempt(project.load(repo=str(repo)), FIX)


@pytest.mark.slow
def test_odd_paths_and_broken_text_survive_a_regrade(project):
    work = FIX + "ln -s x .gitmodules; mkdir GIT~1; touch GIT~1/a '.git '"
    project.write(
        {
            "odd.py": f"async def work(attempt):\n    await attempt.call_tool('bash', command={work!r})\n    return chr(0xD83D)\n"
        }
    )
    project.cli("tribranch", "eval", "--agent=odd:work", "--output=run")
    project.cli("tribranch", "regrade", "run")
    assert read_json(project.path / "run/summary.json")["mean_reward"] == 1
