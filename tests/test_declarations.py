"""What inference makes of a repository's declarations."""

import subprocess

import pytest

from recipes import NEEDS, POETRY_NEEDS, ecosystem
from support import commit, repository, write_files
from tribranch.languages.c.recipes import CEcosystem
from tribranch.languages.ecosystem import Shortfall, Unreadable
from tribranch.languages.java.recipes import JavaEcosystem
from tribranch.languages.javascript.recipes import NodeEcosystem
from tribranch.languages.python import interpreters
from tribranch.languages.python.recipes import setup_py
from tribranch.languages.python.recipes.plan import select
from tribranch.languages.python.recipes.repairs import lacking
from tribranch.languages.python.recipes.search import PythonEcosystem
from tribranch.repo.mirror import Mirror
from tribranch.task.task import Trees

PROJECT = '[project]\nname = "shapes"\nversion = "1"\ndependencies = ["idna>=2"]\n'
POETRY = '[tool.poetry]\nname = "shapes"\nversion = "1"\n[tool.poetry.dependencies]\npython = "^3.7"\nidna = ">=2"\n'
DECLARATIONS = {
    "extra": {
        "pyproject.toml": PROJECT
        + '[project.optional-dependencies]\ntest = ["shapes[fast]", "ruff"]\nfast = ["six"]\ndocs = ["furo"]'
    },
    "group": {
        "pyproject.toml": PROJECT + '[dependency-groups]\ntests = [{include-group = "base"}]\nbase = ["six"]'
    },
    "poetry": {
        "pyproject.toml": POETRY
        + 'lxml = {version = "*", optional = true}\n[tool.poetry.group.dev.dependencies]\nsix = "*"'
    },
    "pdm": {"pyproject.toml": PROJECT + '[tool.pdm.dev-dependencies]\ntest = ["six"]'},
    "hatch": {"pyproject.toml": PROJECT + '[tool.hatch.envs.default]\ndependencies = ["six"]'},
    "flit": {
        "pyproject.toml": '[tool.flit.metadata]\nmodule = "shapes"\nrequires = ["idna>=2"]\nrequires-extra = {test = ["six"]}'
    },
    "setup.cfg": {
        "setup.cfg": "[metadata]\nname = shapes\n[options]\ninstall_requires =\n  idna>=2\n[options.extras_require]\ntesting = six"
    },
    "setup.cfg's file": {
        "setup.cfg": "[metadata]\nname = shapes\n[options]\ninstall_requires = file: needs.in\ntests_require = six",
        "needs.in": "idna>=2",
    },
    "setup.py": {
        "setup.py": "A = ['idna>=2']\nsetup(name='shapes', install_requires=A + [], extras_require={'tests': ['six']})"
    },
    "files": {
        "pyproject.toml": PROJECT,
        "requirements/tests.txt": "\ufeff-r base.txt # why\r\n\r\n-e .\r\n",
        "requirements/base.txt": "six \\\n  --hash=sha256:0\n",
    },
    "UTF-16": {"pyproject.toml": PROJECT, "requirements.txt": "Six\r\n".encode("utf-16")},
    "Pipfile": {"pyproject.toml": PROJECT, "Pipfile": '[dev-packages]\nsix = "*"\nshapes = {path = "."}'},
    "tox": {"pyproject.toml": PROJECT, "tox.ini": "[testenv]\ndeps =\n  six\n  pypy: lxml\n"},
    "ci": {
        "pyproject.toml": PROJECT,
        ".github/workflows/a.yml": "- name: pip install things\n  # pip install lxml\n"
        "run: pip install -U pip --upgrade-strategy eager six >/dev/null\nrun: pytest",
    },
}


def first_selection(path, files):
    python = ecosystem(PythonEcosystem, path / "r", files)
    return select(python, python.first_plan())


@pytest.mark.parametrize("name", DECLARATIONS)
def test_each_way_to_declare_is_read(tmp_path, name):
    selection = first_selection(tmp_path, DECLARATIONS[name])
    assert list(map(str, selection.wanted)) == ["idna>=2", "six", "pytest", "setuptools", "wheel"]
    assert (selection.excluded, selection.problems) == (["shapes"], [])


@pytest.mark.parametrize(
    "text",
    [
        "[",
        "project = 1",
        "[project]\ndependencies = [1, {}, '!']\n[tool]\npoetry = {dependencies = {a = [1]}, source = [1]}",
        "[tool.uv]\nindex = [1, {}]\nsources = {a = 1, b = [[]], c = {path = 2}}",
        "\0",
    ],
)
def test_a_broken_manifest_still_gives_a_recipe(tmp_path, text):
    names = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "uv.lock", "requirements.txt", "Pipfile")
    assert (
        " pytest "
        in next(ecosystem(PythonEcosystem, tmp_path / "r", dict.fromkeys(names, text)).recipes()).resolve
    )


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("['six>=%s' % floor]", ["six>=1.10"]),
        ("['%s>=%s' % ('six', floor), 'a']", ["six>=1.10", "a"]),
        ("[f'six>={floor}', 'six>=' + floor, 'six>={}'.format(floor)]", ["six>=1.10"] * 3),
        ("['a', 'team-' + part(), 'b>=%d' % 2]", ["a", setup_py.COMPUTED, setup_py.COMPUTED]),
        ("grown", ["a", setup_py.COMPUTED]),
        ("open('requirements.txt').readlines()", ["-r requirements.txt"]),
    ],
)
def test_no_piece_of_a_computed_requirement_is_taken_for_a_name(source, wanted):
    script = f"floor = '1.10'\ngrown = ['a']\ngrown.append(more())\nsetup(install_requires={source})"
    assert setup_py.arguments(script) == {"install_requires": wanted}


def test_what_cannot_be_understood_is_named_and_comes_from_nowhere(tmp_path):
    lines = ["six", "two words", "-r gone.txt", "-e ../team-auth", "-e absent", "--what lxml", "team-auth"]
    selection = first_selection(tmp_path, {"requirements.txt": "\n".join(lines)})
    assert list(map(str, selection.wanted)) == ["six", "pytest"]
    assert selection.excluded == ["absent", "team-auth"]
    assert list(dict.fromkeys(selection.problems)) == [
        "in requirements.txt, `two words` cannot be understood",
        "in requirements.txt, gone.txt is not in the repository",
        "../team-auth is not in the repository",
        "absent is not in the repository",
        "in requirements.txt, `--what lxml` cannot be understood",
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "--extra-index-url ${TEAM}\nteam-auth"},
        {"pyproject.toml": PROJECT, ".github/workflows/a.yml": "run: pip install -i ${{ TEAM }} . && pytest"},
    ],
)
def test_an_index_that_cannot_be_told_stops_inference(tmp_path, files):
    with pytest.raises(Unreadable, match=r"\$\{TEAM\} depends on a variable"):
        next(ecosystem(PythonEcosystem, tmp_path / "r", files).recipes())


@pytest.mark.parametrize(
    ("output", "wanted"),
    [
        ("error: unrecognized arguments: --cov=a -n auto", ["pytest-cov", "pytest-xdist"]),
        ("Unknown config option: asyncio_mode", ["pytest-asyncio"]),
        ("fixture 'mocker' not found; fixture 'own' not found", ["pytest-mock"]),
        ("No module named 'slugify'; No module named 'winreg'", ["python-slugify"]),
        ("No module named 'mock'; No module named 'pytest_mock'", ["mock", "pytest-mock"]),
        ("No module named 'site_settings'; No module named 'yaml'; No module named 'pytest_own'", []),
        ("error: unrecognized arguments: --own-flag", []),
    ],
)
def test_evidence_chooses_only_among_the_declared_and_the_test_tools(output, wanted):
    assert lacking(output, {"python-slugify"}) == wanted


@pytest.mark.parametrize(
    ("path", "named"), [("tests/test_it.py", ""), ("tests/test_old.py", "tests/test_old.py:1")]
)
def test_one_missing_extra_brings_all_that_the_tests_import_and_the_project_declares(tmp_path, path, named):
    extras = '[project.optional-dependencies]\na = ["PyYAML"]\nb = ["pymongo", "cbor2"]\nc = ["torch"]'
    tests = (
        "import yaml, os\nfrom bson import x\nimport stranger, mock\ndef f():\n  from shapes.cbor2 import y\n"
    )
    files = {"pyproject.toml": PROJECT + extras, "shapes/a.py": "", "tests/test_it.py": ""}
    recipes = ecosystem(PythonEcosystem, tmp_path / "r", files | {path: tests}).recipes()
    next(recipes)
    repair = recipes.send(Shortfall("tests", f"{named} No module named 'yaml'"))
    assert repair.about.endswith("plus pyyaml, cbor2, pymongo")


def test_a_package_that_golden_adds_to_an_extra_is_installed_and_no_neighbour_without_it_suits(tmp_path):
    before = PROJECT + '[project.optional-dependencies]\nold = ["lxml"]\n'
    repo = repository(tmp_path / "r", {"pyproject.toml": before, "shapes/a.py": ""})
    golden = commit(repo, {"pyproject.toml": before + 'new = ["six", "furo"]'})
    mirror = Mirror(str(repo))
    baseline, golden = mirror.pin("main~1", golden)
    project = PythonEcosystem(mirror, Trees(baseline, baseline, golden), ["tests/test_it.py"])
    recipe = next(project.recipes())
    assert "six" in recipe.resolve and "lxml" not in recipe.resolve and "furo" not in recipe.resolve
    lock = "idna==3.1\npytest==8.0\nsetuptools==80.0\nwheel==0.45\n"
    assert not project.suits(recipe.runtime.model_copy(update={"lock": lock}))
    assert project.suits(recipe.runtime.model_copy(update={"lock": lock + "six==1.16\n"}))


def test_a_folder_whose_name_begins_like_the_projects_is_none_of_its_modules(tmp_path):
    files = {
        "core/pyproject.toml": PROJECT,
        "core/shapes/a.py": "",
        "core_tools/b.py": "",
        "core/test_a.py": "",
    }
    assert ecosystem(PythonEcosystem, tmp_path / "r", files, "core/test_a.py").top_modules == {
        "shapes",
        "test_a",
    }


def test_a_lock_is_followed_first_and_a_missing_module_names_the_next_try(tmp_path):
    manifest = PROJECT + '[project.optional-dependencies]\nyaml = ["PyYAML<7"]\ntest = ["six"]'
    files = {
        "pyproject.toml": manifest,
        "uv.lock": '[[package]]\nname = "idna"\nversion = "3.1"\n',
        "requirements-dev.txt": "py-shade",
        "shapes/a.py": "",
    }
    recipes = ecosystem(PythonEcosystem, tmp_path / "r", files).recipes()
    assert "idna==3.1" in next(recipes).resolve
    repair = recipes.send(Shortfall("tests", "No module named 'yaml'\nNo module named 'shapes.new'"))
    assert repair.is_repair and repair.about.endswith("plus pyyaml") and "pyyaml<7" in repair.resolve
    assert recipes.send(Shortfall("tests", "No module named 'shade'")).about.endswith("plus pyyaml, py-shade")
    following = recipes.send(Shortfall("tests", "No module named 'shade'"))
    assert not following.is_repair and "pyyaml" in following.resolve and "idna==" not in following.resolve


MEMBER = {"libs/auth/pyproject.toml": '[project]\nname = "team-auth"\ndependencies = ["six"]'}
MEMBERS = {
    "a path": {"pyproject.toml": NEEDS + '[tool.uv.sources]\nteam-auth = {path = "libs/auth"}'},
    "a workspace": {"pyproject.toml": NEEDS + "[tool.uv.sources]\nteam-auth = {workspace = true}"},
    "Poetry": {"pyproject.toml": POETRY_NEEDS + 'team-auth = {path = "libs/auth", develop = true}'},
    "PDM": {"pyproject.toml": NEEDS.replace("team-auth", "team-auth @ file:///${PROJECT_ROOT}/libs/auth")},
    "an editable": {"requirements.txt": "-e libs/auth\nplain"},
    "its name alone": {"pyproject.toml": NEEDS},
}


@pytest.mark.parametrize("name", MEMBERS)
def test_a_package_that_the_repository_builds_comes_from_the_workspace(tmp_path, name):
    python = ecosystem(PythonEcosystem, tmp_path / "r", MEMBERS[name] | MEMBER)
    selection = select(python, python.first_plan())
    assert {found.name for found in selection.wanted} == {"plain", "six", "pytest", "setuptools", "wheel"}
    assert "team-auth" in selection.excluded
    assert "-e ./libs/auth\n" in next(python.recipes()).runtime.build


def test_a_package_with_a_computed_name_is_known_by_its_modules(tmp_path):
    files = {"setup.py": "setup(name=about['title'])", "shapes/__init__.py": ""}
    assert "shapes" in first_selection(tmp_path, files).excluded


def test_an_application_in_a_folder_is_found_by_its_requirements(tmp_path):
    python = ecosystem(
        PythonEcosystem, tmp_path / "r", {"api/requirements.txt": "six"}, "api/tests/test_it.py"
    )
    assert list(map(str, python.for_tests)) == ["six"]


def test_a_fixtures_manifest_takes_no_packages_place(tmp_path):
    selection = first_selection(
        tmp_path, {"pyproject.toml": PROJECT, "tests/data/setup.py": "setup(name='idna')"}
    )
    assert "idna>=2" in map(str, selection.wanted)


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ({"package-lock.json": "{}"}, "npm ci"),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8)\nCI=1 pnpm install --frozen-lockfile"),
        ({"yarn.lock": "# yarn lockfile v1"}, "yarn@1)\nyarn install --frozen-lockfile"),
        ({"yarn.lock": "__metadata:"}, "yarn install --immutable"),
        ({".npmrc": "registry = http://team.invalid/"}, "unset NPM_CONFIG_REGISTRY"),
        (
            {".yarnrc": '"@team:registry" "http://a:b@team.invalid/"'},
            " --@team:registry=http://team.invalid/\n",
        ),
        ({".yarnrc.yml": "npmRegistryServer: http://team.invalid"}, " --registry=http://team.invalid\n"),
    ],
)
def test_nodes_files_choose_the_installer_and_the_registry(tmp_path, files, setup):
    assert (
        setup
        in next(
            ecosystem(NodeEcosystem, tmp_path / "r", {"package.json": "{}"} | files).recipes()
        ).runtime.setup
    )


def test_npm_is_not_asked_for_a_member_of_a_pnpm_workspace(tmp_path):
    files = {
        "package.json": '{"dependencies": {"inner": "1"}}',
        "pnpm-workspace.yaml": "packages: [inner]",
        "inner/package.json": '{"name": "inner"}',
    }
    with pytest.raises(Unreadable, match="inner is a member"):
        next(ecosystem(NodeEcosystem, tmp_path / "r", files).recipes())


def test_a_release_of_the_package_under_test_gives_way_to_the_workspace(tmp_path):
    manifest = '{"name": "shapes", "devDependencies": {"tool": "1", "before": "npm:shapes@1"}}'
    files = {"package.json": manifest, "package-lock.json": "{}", "index.js": "ours"}
    setup = next(ecosystem(NodeEcosystem, tmp_path / "r", files).recipes()).runtime.setup
    copies = ["node_modules/shapes", "node_modules/before", "node_modules/tool/node_modules/shapes"]
    write_files(tmp_path, {f"r/{copy}/index.js": "released" for copy in copies} | {".npm/shapes.tgz": ""})
    subprocess.run(
        ["bash", "-ec", f"HOME={tmp_path}; npm() {{ :; }}\n{setup}"], cwd=tmp_path / "r", check=True
    )
    assert {(tmp_path / "r" / copy / "index.js").read_text() for copy in copies} == {"ours"}
    assert not (tmp_path / ".npm").exists()


@pytest.mark.parametrize(
    ("fix", "is_kept"), [({"index.js": "new"}, True), ({"yarn.lock": "shapes@^2:"}, False), ({}, False)]
)
def test_a_release_that_the_tools_need_stays_only_if_it_was_locked_before_the_fix(tmp_path, fix, is_kept):
    repo = repository(tmp_path / "r", {"package.json": '{"name": "shapes"}', "yarn.lock": "shapes@^1:"})
    if fix:
        commit(repo, fix)
    mirror = Mirror(str(repo))
    trees = Trees(*mirror.pin("main~" if fix else "main", "main", "main"))
    recipes = NodeEcosystem(mirror, trees, []).recipes()
    assert "link shapes" in next(recipes).runtime.setup
    assert ("link shapes" not in recipes.send(Shortfall("tests", "")).runtime.setup) == is_kept


@pytest.mark.parametrize(
    ("kind", "files", "tools"),
    [
        (
            JavaEcosystem,
            {"pom.xml": "<release>11</release><profiles><release>21</release></profiles>"},
            {"java": ">=11", "maven": ""},
        ),
        (JavaEcosystem, {"pom.xml": "<groupId>org.junit.jupiter</groupId>"}, {"maven": ">=3.9"}),
        (CEcosystem, {"CMakeLists.txt": "set(CMAKE_C_STANDARD 23)"}, {"cc": ">=14"}),
        (CEcosystem, {"CMakeLists.txt": "set(CMAKE_CXX_STANDARD 17)"}, {"cc": ""}),
    ],
)
def test_the_tools_that_a_build_file_needs(tmp_path, kind, files, tools):
    assert ecosystem(kind, tmp_path / "r", files).tools().items() >= tools.items()


def test_an_installed_python_comes_before_one_that_must_be_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(interpreters, "installed", lambda: {"3.6": tmp_path})
    recipes = ecosystem(PythonEcosystem, tmp_path / "repo", {"pyproject.toml": PROJECT}).recipes()
    assert next(recipes).runtime.python == "3.6"
    assert recipes.send(Shortfall("tests", "SyntaxError")).runtime.python != "3.6"
    last = recipes.send(Shortfall("resolve", "error: No interpreter found for Python"))
    assert (last.runtime.python, last.about.endswith("as of today")) == ("3.6", True)


def test_a_skipped_test_gets_what_its_reason_names_and_then_each_other_python(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2023-02-10T12:00:00Z")
    monkeypatch.setattr(interpreters, "installed", lambda: dict.fromkeys(["3.9", "3.10", "3.11", "3.12"]))
    manifest = PROJECT + '[project.optional-dependencies]\nxml = ["lxml"]'
    recipes = ecosystem(PythonEcosystem, tmp_path / "r", {"pyproject.toml": manifest}).recipes()
    next(recipes)
    later = [recipes.send(Shortfall("tests", "", "Skipped: needs lxml and more")) for _ in range(4)]
    assert [recipe.runtime.python for recipe in later] == ["3.10", "3.11", "3.12", "3.9"]
    assert all(recipe.is_repair and recipe.about.endswith("plus lxml") for recipe in later)
