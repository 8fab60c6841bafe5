"""A task may have several suites: one for each language and root that its hidden tests lie in."""

import shutil

import pytest

from support import attempt, need, repository
from tribranch import TaskError, languages
from tribranch.formats.swebench_export import to_row
from tribranch.languages.ecosystem import Commit
from tribranch.repo.mirror import Mirror

PYTEST = "python -m pytest {test_files}"
NESTED_JEST = 'PATH="$PWD/node_modules/.bin:$PATH" jest --runTestsByPath {test_files}'
JEST = '{"devDependencies": {"jest": "1"}}'
CHECK = 'require("node:test")("%s", () => require("node:assert").equal(require("./price").gross(%s));\n'
START = {"price.py": "def gross(net):\n    return net\n", "web/price.js": "exports.gross = (net) => net;\n"}
GOLDEN = {
    "price.py": "def gross(net):\n    return 2 * net\n",
    "web/price.js": "exports.gross = (net) => 2 * net;\n",
}
IN_PYTHON = "sed -i 's/return net/return net + net/' price.py\n"
IN_JAVASCRIPT = "sed -i 's/=> net/=> net + net/' web/price.js\n"


def task_in(project, start, hidden, golden, keys=""):
    repo = repository(project.path.parent / "repo", start, test=hidden, golden=golden)
    project.configure(repo=str(repo), runtime="default")
    return with_keys(project, keys)


def with_keys(project, keys):
    refs = 'baseline = "main"\ntest = "test"\ngolden = "golden"\nprompt = "Mend it."\n'
    return project.write({"tasks/it.toml": refs + keys}).load()


def resolved(env):
    return env.find("it").source.resolve(env.workspaces)


@pytest.mark.parametrize(
    ("start", "hidden", "keys", "suites"),
    [
        (
            {"a/pyproject.toml": "", "b/setup.py": ""},
            "a/test_a.py b/test_b.py test.sh",
            "",
            {f"a: {PYTEST}": "a/test_a.py", f"b: {PYTEST}": "b/test_b.py"},
        ),
        (
            {"go.mod": "", "tools/go.mod": ""},
            "a/a_test.go tools/b/b_test.go test_c.py",
            "",
            {
                "go test ./a": "a/a_test.go",
                "tools: go test ./b": "tools/b/b_test.go",
                PYTEST: "test_c.py",
            },
        ),
        (
            {"go.work": "", "tools/go.mod": ""},
            "tools/a_test.go",
            "",
            {"tools: go test ./": "tools/a_test.go"},
        ),
        (
            {"Cargo.toml": '[workspace]\nmembers = ["part"]', "part/Cargo.toml": ""},
            "part/tests/a.rs",
            "",
            {"cargo test --workspace --test=a": "part/tests/a.rs"},
        ),
        ({"web/package.json": "{}"}, "web/a.test.js", "", {"node --test {test_files}": "web/a.test.js"}),
        (
            {"package.json": JEST, "web/package.json": JEST},
            "web/a.test.js",
            "",
            {f"web: {NESTED_JEST}": "web/a.test.js"},
        ),
        (
            {"web/package.json": JEST},
            "web/a.test.js",
            "",
            {f"web: {NESTED_JEST}": "web/a.test.js"},
        ),
        ({}, "test_a.py a.test.js", 'test_command = "make test"', {"make test": "test_a.py"}),
        ({}, "tests/test_a.py", 'test_files = ["tests"]', {PYTEST: "tests"}),
        (
            {},
            "test_a.py a.test.js",
            'test_files = ["test_b.py::test_it", "a.test.js", "test_a.py"]',
            {PYTEST: "test_b.py::test_it test_a.py", "node --test {test_files}": "a.test.js"},
        ),
    ],
)
def test_each_package_has_a_suite_in_its_own_folder(project, start, hidden, keys, suites):
    env = task_in(project, start, dict.fromkeys(hidden.split(), ""), {"fix": ""}, keys)
    found = [
        (f"{suite.root}: {suite.test_command}".removeprefix(": "), " ".join(suite.test_files))
        for suite in resolved(env).suites
    ]
    assert found == list(suites.items())


def test_tests_that_mostly_have_no_usual_command_are_refused(project):
    env = task_in(project, {}, dict.fromkeys(["ATest.java", "BTest.java", "test_a.py"], ""), {"fix": ""})
    with pytest.raises(TaskError, match=r"no usual command to run ATest\.java"):
        resolved(env)


@pytest.mark.parametrize(("lists", "suites"), [("project(a)", 1), ("project(a)\nenable_testing()", 2)])
def test_c_beside_the_tests_of_another_language_is_their_data_unless_cmake_has_tests(tmp_path, lists, suites):
    mirror = Mirror(str(repository(tmp_path / "repo", {"CMakeLists.txt": lists})))
    paths = ["tests/a.c", "tests/b.c", "tests/test_a.py"]
    assert len(languages.suites(Commit(mirror, *mirror.pin("main")), paths)) == suites
    assert languages.main_tests(paths)[1] == ["tests/test_a.py"]


@pytest.mark.anyio
async def test_every_suite_must_pass_and_one_must_tell_the_fix(project):
    need(shutil.which("node"), "node is not installed")
    hidden = {
        "tests/test_price.py": "from price import gross\ndef test_free(): assert gross(0) == 0\n",
        "web/price.test.js": CHECK % ("doubles", "4), 8"),
    }
    env = task_in(project, START, hidden, GOLDEN, "twins = false\n")
    assert (await attempt(env, IN_JAVASCRIPT, "it")).reward == 1
    assert (await attempt(env, IN_PYTHON, "it")).reward == 0
    assert (await attempt(env, IN_JAVASCRIPT + "echo > price.py", "it")).reward == 0

    env = with_keys(project, 'twins = false\nfail_to_pass = ["doubles"]\npass_to_pass = ["test_free"]\n')
    outcome = await attempt(env, IN_JAVASCRIPT, "it")
    assert outcome.reward == 1
    assert [list(verdict.pass_to_pass) for verdict in outcome.verdicts] == [
        ["tests/test_price.py::test_free"],
        [],
    ]
    row, losses = to_row(env.workspaces, resolved(env), None)
    assert (row["tribranch"]["fail_to_pass"], row["tribranch"]["pass_to_pass"]) == (["doubles"], [])
    assert "its other suites of tests" in losses

    for keys, problem in {
        'fail_to_pass = ["doubles", "halves"]': "lists 'halves', which golden does not run",
        'ignore_tests = ["doubles"]': "no test fails before the fix",
    }.items():
        with pytest.raises(TaskError, match=problem):
            await attempt(with_keys(project, f"twins = false\n{keys}"), "true", "it")


@pytest.mark.anyio
async def test_a_case_for_goldens_own_module_is_not_required_where_another_suite_tells_the_fix(project):
    need(shutil.which("node"), "node is not installed")
    style = "import glob, pytest\n@pytest.mark.parametrize('path', sorted(glob.glob('*.py')))\ndef test_style(path): pass\n"
    hidden = {"tests/test_style.py": style, "web/price.test.js": CHECK % ("doubles", "4), 8")}
    env = task_in(project, START, hidden, GOLDEN | {"_fold.py": ""}, "twins = false\n")
    assert (await attempt(env, IN_JAVASCRIPT, "it")).reward == 1
