"""Each package's tests run from its own root, and the packages around a fix guard it."""

import json
import shutil

import pytest

from making import mine, mutate
from support import Project, attempt, commit, need, put, repository
from tribranch import TaskError, languages
from tribranch.inference.joining import inside, joined
from tribranch.inference.projects import projects
from tribranch.languages.ecosystem import Commit, Recipe, Shortfall
from tribranch.languages.packages import Packages
from tribranch.project.task_files import TaskFile
from tribranch.repo.mirror import Mirror
from tribranch.task.runtime import Runtime
from tribranch.task.suite import Suite
from tribranch.task.task import Trees

pytestmark = pytest.mark.anyio


def package(name, source, test, needs=()):
    manifest = f'[project]\nname = "toy-{name}"\nversion = "1"\ndependencies = {json.dumps(list(needs))}\n'
    manifest += '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
    return {
        f"{name}/pyproject.toml": manifest,
        f"{name}/toy_{name}.py": source,
        f"{name}/tests/__init__.py": "",
        f"{name}/tests/test_main.py": f"import os\nfrom toy_{name} import *\n\n{test}",
    }


CORE = "def shout(word):\n    return word\n\ndef twice(n):\n    return 2 * n\n"
PYTHON = (
    package("core", CORE, "def test_root():\n    assert os.path.exists('toy_core.py')\n")
    | package(
        "shop",
        "import toy_core\n\ndef pair(n):\n    return toy_core.twice(n) + 1\n",
        "def test_pair():\n    assert pair(2) == 5\n\ndef test_broken():\n    assert 0\n",
        ["toy_core>=1"],
    )
    | package("apart", "", "def test_it():\n    pass\n")
)
NEW_TEST = "\ndef test_shout():\n    assert shout('ox') == 'OX'\n"
FIX = {
    "core/toy_core.py": CORE.replace("return word", "return word.upper()"),
    "core/tests/test_main.py": PYTHON["core/tests/test_main.py"] + NEW_TEST,
}
MEND = put("core/toy_core.py", FIX["core/toy_core.py"])
BREAK_SHOP = "sed -i 's/2 \\* n/3 * n/' core/toy_core.py"


async def test_a_package_that_depends_on_the_fix_guards_it(tmp_path):
    repo = repository(tmp_path / "repo", PYTHON)
    task = f'commit = "{commit(repo, FIX)}"\nprompt = "Shout."\nfail_to_pass = ["tests/test_main.py::test_shout"]\n'
    project = Project(tmp_path / "project", repo=str(repo), runtime="default")
    env = project.write({"tasks/it.toml": task}).load(variables={"PYTHONPATH": "../core"})
    right = await attempt(env, MEND, "it")
    assert right.reward == 1
    assert [[*one.fail_to_pass, *one.pass_to_pass] for one in right.verdicts] == [
        ["core/tests/test_main.py::test_shout", "core/tests/test_main.py::test_root"],
        ["shop/tests/test_main.py::test_pair"],
    ]
    assert (await attempt(env, MEND + BREAK_SHOP, "it")).reward == 0
    assert len((await attempt(env, BREAK_SHOP, "it")).verdicts) == 1

    # Without its sibling, the other package cannot run. That is no reason for a 0.
    assert (await attempt(project.load(), MEND, "it")).reward == 1
    with pytest.raises(TaskError, match="`guards` names 'docs'"):
        await attempt(project.write({"tasks/it.toml": task + 'guards = ["docs"]'}).load(), MEND, "it")


@pytest.mark.slow
async def test_siblings_come_from_the_workspace_and_only_the_needed_are_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2025-09-01T12:00:00Z")
    described = {path: text.replace('"1"\n', '"1"\ndescription = "-"\n') for path, text in PYTHON.items()}
    repo = repository(tmp_path / "repo", described)
    commit(repo, FIX, "shout does not shout")
    project = Project(tmp_path / "project", repo=str(repo), runtime="auto")
    (path,) = (await mine(env := project.load())).written
    task = TaskFile.read(path)
    runtime = env.workspaces.catalog.get(task.runtime)
    assert (task.root, task.guards) == ("core", ("shop",))
    assert "./shop" in runtime.build and "apart" not in runtime.build and "toy" not in runtime.lock
    env.reload_tasks()
    assert [(await attempt(env, work, path.stem)).reward for work in (MEND, MEND + BREAK_SHOP)] == [1, 0]

    (path,) = (await mutate(env, limit=1, paths=["shop"])).written
    assert (TaskFile.read(path).root, TaskFile.read(path).guards) == ("shop", ("core",))


GO = {
    "core/go.mod": "module example.test/core\n\ngo 1.21\n",
    "core/core.go": "package core\n\nfunc Shout(word string) string { return word }\n\nfunc Twice(n int) int { return 2 * n }\n",
    "shop/go.mod": "module example.test/shop\n\ngo 1.21\n\nrequire example.test/core v0.0.0\n\nreplace example.test/core => ../core\n",
    "shop/shop_test.go": 'package shop\n\nimport (\n"testing"\n"example.test/core"\n)\n\nfunc TestPair(t *testing.T) {\nif core.Twice(2) != 4 { t.Fail() }\n}\n',
}


@pytest.mark.slow
async def test_go_modules_with_none_at_the_top(tmp_path):
    need(shutil.which("go"), "go is not installed")
    repo = repository(tmp_path / "repo", GO)
    mended = GO["core/core.go"].replace("return word", 'return word + "!"')
    test = 'package core\n\nimport "testing"\n\nfunc TestShout(t *testing.T) {\nif Shout("ox") != "ox!" { t.Fail() }\n}\n'
    fix = commit(repo, {"core/core.go": mended, "core/core_test.go": test})
    project = Project(tmp_path / "project", repo=str(repo), runtime="auto")
    env = project.write({"tasks/it.toml": f'commit = "{fix}"\nprompt = "Shout."\ntwins = false\n'}).load()
    works = [put("core/core.go", text) for text in (mended, mended.replace("2 * n", "n"))]
    assert [(await attempt(env, work, "it")).reward for work in works] == [1, 0]


def committed(tmp_path, files):
    mirror = Mirror(str(repository(tmp_path / "repo", files)))
    return mirror, *mirror.pin("main")


def node(name, *needs, **more):
    return json.dumps({"name": name, "dependencies": dict.fromkeys(needs, "*"), **more})


def pom(name, *needs, modules=()):
    listed = "".join(f"<module>{module}</module>" for module in modules)
    wanted = "".join(f"<dependency><artifactId>{need}</artifactId></dependency>" for need in needs)
    return f"<project><artifactId>{name}</artifactId><modules>{listed}</modules><dependencies>{wanted}</dependencies></project>"


SCRIPTS = {"scripts": {"test": "mocha", "build": "eslint . && tsc"}}
WORKSPACES = {
    "javascript": {
        "package.json": node("top", "@a/shop", workspaces=["*"]),
        "package-lock.json": "{}",
        "core/package.json": node("@a/core", **SCRIPTS),
        "core/a.test.js": "",
        "shop/package.json": node("@a/shop", "@a/core", **SCRIPTS),
        "shop/a.test.js": "",
        "apart/package.json": node("@a/core-like", **SCRIPTS),
        "apart/a.test.js": "",
        "core/fixtures/app/package.json": node("app", "@a/core"),
        "core/fixtures/app/b.test.js": "",
    },
    "java": {
        "pom.xml": pom("top", modules=["core", "shop", "apart"]),
        **{f"{name}/src/test/ATest.java": "" for name in ("core", "shop", "apart")},
        "core/pom.xml": pom("core"),
        "shop/pom.xml": pom("shop", "core"),
        "apart/pom.xml": pom("apart"),
    },
    "rust": {
        "Cargo.toml": '[workspace]\nmembers = ["core", "shop", "apart"]',
        **{f"{name}/src/lib.rs": "#[test]\nfn it() {}" for name in ("core", "shop", "apart")},
        "core/Cargo.toml": '[package]\nname = "core_a"',
        "shop/Cargo.toml": '[package]\nname = "shop"\n[dependencies]\ncore-a = { path = "../core" }',
        "apart/Cargo.toml": '[package]\nname = "apart"',
    },
}


@pytest.mark.parametrize("language", WORKSPACES)
def test_who_depends_on_whom(tmp_path, language):
    packages = Packages(languages.NAMED[language], Commit(*committed(tmp_path, WORKSPACES[language])))
    assert packages.guarded(["core/any", "CHANGES.md"]) == ["core", "shop"]
    assert packages.guarded(["shop/any"]) == ["shop", "core"]
    assert packages.with_needs(["shop"]) == ["core", "shop"]


@pytest.mark.parametrize(
    ("language", "test", "installing", "building"),
    [
        ("javascript", "shop/a.test.js", "--workspace=./core --workspace=./shop", "&& tsc)\n(cd ./shop"),
        ("java", "shop/src/test/ATest.java", "--projects=core,shop test", None),
    ],
)
def test_only_the_needed_members_are_installed(tmp_path, language, test, installing, building):
    mirror, commit = committed(tmp_path, WORKSPACES[language])
    language = languages.NAMED[language]
    recipes = projects(language.ecosystem(), language, mirror, Trees(commit, commit, commit), [test])[
        0
    ].recipes()
    assert installing in next(recipes).runtime.setup
    if building:
        build = recipes.send(Shortfall("tests", "")).runtime.build
        assert building in build and "eslint" not in build


def test_each_part_of_a_joined_runtime_finds_its_own_lock(project):
    def part(folder):
        return inside(
            folder,
            Recipe(
                "-",
                Runtime(
                    setup="mkdir kept; cp ~/runtime.lock kept",
                    setup_inputs=("*.py",),
                    keep=("kept",),
                    lock=f"{folder}\n",
                ),
            ),
        )

    workspaces = project.load().workspaces.of(None, joined([part("shapes"), part("tests")]).runtime)
    layer = workspaces.layout(*workspaces.mirror.pin("main")).layers[-1]
    assert {path.parts[-3]: path.read_text() for path in layer.glob("workspace/*/kept/*")} == {
        "shapes": "shapes\n",
        "tests": "tests\n",
    }


@pytest.mark.parametrize("root", ["../up", "/top"])
def test_a_root_lies_in_the_repository(root):
    assert Suite(root=" .\\a b/ ", test_files=["a b/t.py"]).command == "cd './a b' && python -m pytest t.py"
    with pytest.raises(ValueError, match="not a folder inside"):
        Suite(root=root)
