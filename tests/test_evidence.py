"""What the product ships or reads is the agent's, whatever it is called. What only the tests read is not."""

import pytest

from support import BROKEN, MENDED, attempt, commit, put, repository
from tribranch.authoring.audit import audit
from tribranch.authoring.validate import validate

pytestmark = pytest.mark.anyio
CHECK = "def test_it(): assert area(2, 5) == 10\n"


def of_commit(project, start, fix):
    """An environment whose task `t` is one commit, with its tests and its fix together."""
    repo = repository(project.path.parent / "repo", start)
    project.write({"tasks/t.toml": f'commit = "{commit(repo, fix)}"\nprompt = "Mend area()."\n'})
    return project.load(repo=str(repo))


async def rewards(env, *scripts):
    return [(await attempt(env, script, "t")).reward for script in scripts]


async def test_a_fix_in_a_public_module_called_helpers(project):
    start = {
        "geo/__init__.py": "",
        "geo/helpers.py": "ONE = 1\n",
        "geo/plane.py": BROKEN,
        "tests/test_helpers.py": "from geo.helpers import ONE\ndef test_one(): assert ONE\n",
    }
    env = of_commit(
        project, start, {"geo/plane.py": MENDED, "tests/test_it.py": "from geo.plane import area\n" + CHECK}
    )
    assert await rewards(
        env, put("geo/helpers.py", MENDED, ">>") + "echo 'from .helpers import area' > geo/plane.py"
    ) == [1]


@pytest.mark.parametrize("package", ["geo/testing", "geo/fixtures", "apispec", "spec"])
async def test_a_package_that_is_named_like_tests_needs_its_half_of_the_fix(project, package):
    start = {"plane.py": BROKEN, "geo/__init__.py": "", f"{package}/__init__.py": BROKEN}
    test = f"import plane\nfrom {package.replace('/', '.')} import area\n{CHECK}def test_plane(): assert plane.area(3, 3) == 9\n"
    env = of_commit(
        project, start, {"plane.py": MENDED, f"{package}/__init__.py": MENDED, "tests/test_it.py": test}
    )
    half = put("plane.py", MENDED)
    assert await rewards(env, half, half + put(f"{package}/__init__.py", MENDED)) == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("is_new", [True, False], ids=["new", "rewritten"])
async def test_a_snapshot_outside_the_tests_is_goldens_and_not_the_agents(project, is_new):
    test = "from plane import area\ndef test_it(): assert str(area(2, 5)) == open('recorded/' + 'area' + '.txt').read()\n"
    start = {"plane.py": BROKEN} | ({} if is_new else {"recorded/area.txt": "7"})
    env = of_commit(project, start, {"plane.py": MENDED, "recorded/area.txt": "10", "tests/test_it.py": test})
    assert await rewards(env, put("plane.py", MENDED), put("recorded/area.txt", "7")) == [1, 0]


async def test_data_that_the_product_reads_is_part_of_the_fix(project):
    start = {
        "plane.py": "def area(w, h): return int(open('fixtures/table.txt').read())\n",
        "fixtures/table.txt": "7",
    }
    env = of_commit(
        project, start, {"fixtures/table.txt": "10", "tests/test_it.py": "from plane import area\n" + CHECK}
    )
    assert await rewards(env, "true", "echo 10 > fixtures/table.txt") == [0, 1]


async def test_a_case_for_a_module_that_only_golden_has_is_not_required(project):
    style = "import glob, pytest\nfrom geo import area\n@pytest.mark.parametrize('path', sorted(glob.glob('geo/*.py')))\ndef test_tabs(path): assert '\\t' not in open(path).read()\n"
    fix = {
        "geo/_times.py": MENDED,
        "geo/__init__.py": "from ._times import area\n",
        "tests/test_it.py": style + CHECK,
    }
    env = of_commit(project, {"geo/__init__.py": BROKEN, "tests/test_it.py": style}, fix)
    with_tabs = put("geo/_times.py", MENDED.replace("    ", "\t")) + put(
        "geo/__init__.py", fix["geo/__init__.py"]
    )
    assert await rewards(env, put("geo/__init__.py", MENDED), with_tabs) == [1, 0]


async def test_a_baseline_that_only_lacks_a_package_is_named(project):
    fix = {"plane.py": MENDED, "tests/test_it.py": "from plane import area\n" + CHECK}
    env = of_commit(project, {"plane.py": "import absentlib\n" + MENDED}, fix)
    assert "only because absentlib is not installed" in (await validate(env, env("t"))).model_dump_json()


@pytest.mark.slow
async def test_older_tests_that_a_task_leaves_out_are_named(project):
    start = {
        "plane.py": BROKEN,
        "tests/test_old.py": "import plane\ndef test_old(): assert plane.area(2, 2) == 4\n",
    }
    env = of_commit(
        project, start, {"plane.py": MENDED, "tests/test_it.py": "from plane import area\n" + CHECK}
    )
    task = project.path / "tasks/t.toml"
    task.write_text(task.read_text() + 'test_files = "tests/test_it.py"\n')
    env.reload_tasks()
    (finding,) = (await audit(env, env("t"), 1)).findings
    assert finding.kind == "left_out" and "tests/test_old.py" in finding.detail
