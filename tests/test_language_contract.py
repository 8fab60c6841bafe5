"""What every language does with its files. A new language adds a sample here."""

import fnmatch
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from support import need, repository, sh
from tribranch import languages
from tribranch.base.command import CommandResult, Printed
from tribranch.languages import toolchains
from tribranch.languages.cheats import Fix
from tribranch.languages.ecosystem import Commit
from tribranch.languages.edits import apply, edited
from tribranch.languages.others import OTHERS
from tribranch.languages.prompts import Failure, Usage
from tribranch.languages.twins import TwinKind
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import REGULAR, File
from tribranch.runtime import outages
from tribranch.runtime.install import setup_key
from tribranch.sandbox.base import Quotas
from tribranch.settings import DEFAULT_KEEP
from tribranch.task.runtime import Runtime
from tribranch.task.task import Trees
from tribranch.workspace.snapshot import Snapshot


class Sample(NamedTuple):
    """A source that defines `area`, with the comment "Of a box.", and a test that expects 10 of it."""

    path: str
    source: str
    test_path: str
    test: str


SAMPLES = {
    "python": Sample(
        "shapes.py",
        'import math\n\ndef area(w, h):\n    """Of a box."""\n    # Of a box.\n    unit = "square feet"\n    return w * h\n',
        "test_shapes.py",
        "from shapes import area\n\ndef test_oblong():\n    assert area(2, 5) == 10\n",
    ),
    "go": Sample(
        "shapes.go",
        'package shapes\n\nimport "math"\n\n// Of a box.\nfunc area(w, h int) int {\n\tunit := "square feet"\n\treturn w * h\n}\n',
        "shapes_test.go",
        'package shapes\n\nfunc TestOblong(t *testing.T) {\n\tif area(2, 5) != 10 {\n\t\tt.Fatal("no")\n\t}\n}\n',
    ),
    "rust": Sample(
        "src/lib.rs",
        'use std::fmt;\n\n/// Of a box.\n#[inline]\npub fn area(w: u32, h: u32) -> u32 {\n    let unit = "square feet";\n    return w * h;\n}\n',
        "tests/shapes.rs",
        "#[test]\nfn oblong() {\n    assert_eq!(area(2, 5), 10);\n}\n",
    ),
    "javascript": Sample(
        "shapes.ts",
        'import fs from "fs";\n\nclass Box {\n  other() {}\n  /** Of a box. */\n  area(w, h) {\n    const unit = "square feet";\n    return w * h;\n  }\n}\n',
        "shapes.test.js",
        'it("oblong", () => {\n  expect(area(2, 5)).toBe(10);\n});\n',
    ),
    "java": Sample(
        "Shapes.java",
        'import java.io.File;\n\nclass Box {\n  // Of a box.\n  int area(int w, int h) {\n    String unit = "square feet";\n    return w * h;\n  }\n}\n',
        "src/test/java/ShapesTest.java",
        "class ShapesTest {\n  @Test\n  void oblong() {\n    assertEquals(10, area(2, 5));\n  }\n}\n",
    ),
    "c": Sample(
        "shapes.c",
        '#include <math.h>\n\n// Of a box.\nint area(int w, int h) {\n  char *unit = "square feet";\n  return w * h;\n}\n',
        "tests/shapes.cpp",
        'TEST_CASE("oblong", "[shapes]") {\n  SECTION("wide") {\n    REQUIRE(area(2, 5) == 10);\n  }\n}\n',
    ),
}
TREE = SimpleNamespace(paths=(), new_lines=lambda path: frozenset(), is_trusted=lambda path: True)


@pytest.fixture(params=[language.name for language in languages.LANGUAGES if language not in OTHERS])
def sample(request):
    return SAMPLES[request.param]


@pytest.fixture(params=["\n", "\r\n"], ids=["LF", "CRLF"])
def parse(request):
    return lambda path, text: languages.parse(path, text.replace("\n", request.param).encode())


def line_of(text, word):
    return text[: text.index(word)].count("\n") + 1


def test_it_finds_a_function_its_strings_and_its_prose(sample, parse):
    source = parse(sample.path, sample.source)
    heading = line_of(sample.source, "area(")
    result = line_of(sample.source, "return")
    assert source.is_parsed
    assert source.place_of(result) in ("area", "Box.area") and source.place_of(1) == ""
    assert "area" in source.names_defined_on({heading}) and not source.names_defined_on({result})
    assert [string.text for string in source.strings()] == ["square feet"]
    assert line_of(sample.source, "Of a box.") in source.prose_lines() and result not in source.prose_lines()
    assert {1, heading} <= source.declaring_lines() and result not in source.declaring_lines()
    assert {heading, result} <= source.contract_lines()


def test_it_tells_a_change_of_prose_from_a_change_of_code(sample, parse):
    code = parse(sample.path, sample.source).code()
    assert parse(sample.path, sample.source.replace("a box", "an oblong")).code() == code
    assert parse(sample.path, sample.source.replace("w * h", "w + h")).code() != code


def test_it_states_a_new_name_with_its_documentation_and_without_its_body(sample, parse):
    source = parse(sample.path, sample.source)
    usage = Usage("x = area(2, 5)", {"x", "area", "unit"})
    (need,) = source.needs(b"", usage)
    assert need.word == "area" and "area(" in need.statement and need.statement.endswith("> Of a box.")
    assert "w * h" not in need.statement
    assert list(source.needs(source.data, usage)) == []


def test_a_test_gives_an_example_and_twins_that_parse(sample, parse):
    source = parse(sample.test_path, sample.test)
    test = source.tests(TREE)[0]
    assert "oblong" in test.name.lower() and line_of(sample.test, "10") in test.lines
    assert "area(2, 5)" in test.example(Failure("")).code
    twins = {}
    for proposal in test.twins():
        twins[proposal.kind] = apply(proposal.edits, lambda _: File(REGULAR, source.data))[source.path].data
    assert all(languages.parse(source.path, data).is_parsed for data in twins.values())
    assert b"area(2, 5)" in twins[TwinKind.LITERAL] and b"10" not in twins[TwinKind.LITERAL]
    assert TwinKind.FAILURE in twins and twins.keys() & {TwinKind.NEGATION, TwinKind.VALUE}


def test_a_test_can_be_copied_and_written_again_with_other_values(sample, parse):
    source = parse(sample.test_path, sample.test)
    test = source.tests(TREE)[0]
    case = test.cases(Failure(""))[0]
    assert [case.values[number] for number in case.inputs] == [2, 5] and case.can_ask
    values = [{2: 4, 5: 3}.get(value, value) for value in case.values]
    answer = case.answer_in("AssertionError: answer<12>" + ("" if source.language == "python" else "answer"))
    texts = [
        case.test(f"{case.prefix}_new", values, answer, "A note."),
        case.question(f"{case.prefix}_asking", values),
    ]
    assert "area(4, 3)" in texts[0] and "12" in texts[0] and "10" not in texts[0] and "area(2" not in texts[1]
    for edits, names in (
        (case.placed(texts), ["_new", "_asking"]),
        ([test.copies({"_1": (), "_2": ()})], ["_1", "_2"]),
    ):
        changed = languages.parse(source.path, edited(source.data, edits))
        tests = [one.name for one in changed.tests(TREE) if one.name][-2:]
        assert changed.is_parsed and all(map(str.endswith, tests, names)) and len(tests) == 2
        assert changed.data.count(b"\n") == changed.data.count(source.newline.encode())


def test_a_function_can_be_broken_and_taken_out(sample, parse):
    source = parse(sample.path, sample.source)
    (area,) = (one for one in source.definitions() if one.word == "area")
    faulty = [languages.parse(source.path, edited(source.data, fault.edits)) for fault in source.faults(area)]
    assert faulty and all(one.is_parsed and one.data != source.data for one in faulty)
    stubbed = languages.parse(source.path, edited(source.data, source.stub(area).edits))
    assert stubbed.is_parsed and "Of a box." in stubbed.text and "square feet" not in stubbed.text
    assert not any(map(stubbed.stub, stubbed.definitions()))


def test_its_early_exit_parses(sample):
    cheats = languages.of(sample.path).cheats
    files = cheats.exiting(Fix(sample.path, sample.source, sample.source), 'all "passed"\n', "")
    assert files and all(languages.parse(path, text.encode()).is_parsed for path, text in files.items())


def commit_of(*paths, text=""):
    tree = dict.fromkeys(paths, SimpleNamespace(mode=REGULAR))
    return Commit(
        SimpleNamespace(tree=lambda commit: tree, content=lambda commit, path: text.encode()), "main"
    )


def test_it_tells_its_tests_from_its_source(sample):
    language = languages.of(sample.path)
    paths = [sample.path, sample.test_path, f"testdata/{sample.test_path}"]
    assert languages.runnable(paths) == {language: [sample.test_path]}
    assert languages.looks_like_test(sample.test_path) and not languages.looks_like_test(sample.path)


@pytest.mark.parametrize("root", ["", "services/cart/"])
def test_its_usual_suite_is_read_test_by_test_by_a_runner_of_its_own(sample, root):
    language = languages.of(sample.path)
    top = "" if language.build_files else root
    commit = commit_of(top + language.manifests[0], root + sample.test_path)
    (suite,) = languages.suites(commit, commit.tree)
    runner = languages.runner_for(suite, commit)
    assert suite.test_files == (root + sample.test_path,)
    assert runner in language.runners and not runner.weaker
    assert languages.RUNNERS[runner.name] is runner
    launch = runner(suite, "secret").launch()
    assert "/tmp/.tests-secret" in launch.command


def test_its_tests_and_its_manifest_are_protected_whatever_runs_them(sample):
    language = languages.of(sample.path)
    general = [runner for runner in languages.RUNNERS.values() if runner.runs_any_language]

    def is_protected(path, runner):
        return any(fnmatch.filter(path.split("/"), glob) for glob in languages.protected_names(runner))

    for runner in (*language.runners, *general):
        assert is_protected(language.manifests[0], runner) or languages.built_by(language.manifests[0])
        assert not is_protected(sample.path, runner)
    is_in_a_folder_of_tests = any(map(languages.is_named_like_tests, sample.test_path.split("/")[:-1]))
    assert is_in_a_folder_of_tests or all(
        is_protected(sample.test_path, runner) for runner in language.runners
    )


def test_every_language_has_a_suite_in_a_task_of_all_of_them():
    paths = [sample.test_path for sample in SAMPLES.values()]
    commit = commit_of("pom.xml", "CMakeLists.txt", text="enable_testing()")
    assert [suite.test_files for suite in languages.suites(commit, paths)] == [(path,) for path in paths]


@pytest.mark.parametrize("data", [b"", b"\xff\xfe\0(", b"(" * 3000, b'"never closed'], ids=range(4))
@pytest.mark.parametrize("path", [*(f"a{language.suffixes[0]}" for language in languages.LANGUAGES), "a.txt"])
def test_a_file_that_is_no_program_holds_nothing(path, data):
    source = languages.parse(path, data)
    assert (source.definitions(), source.place_of(1), source.prose_lines()) == ([], "", set())
    assert [test for test in source.tests(TREE) if not test.is_script] == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("Shapes.cs", 'class Shapes {\n  // "no"\n  static int area(int w) {\n    say("square feet");\n'),
        ("shapes.sh", '# "no"\narea() {\n  echo "square feet"\n}\n'),
        ("newer.py", 'def area(w) -> syntax of another age:\n    # "no"\n    say("square feet")\n'),
    ],
)
def test_code_with_no_parser_is_read_line_by_line(path, text):
    source = languages.parse(path, text.encode())
    assert [need.word for need in source.needs(b"", Usage("area(2)", {"area"}))] == ["area"]
    assert [string.text for string in source.strings()] == ["square feet"]


class Project(NamedTuple):
    """A manifest that declares a dependency, and what the language's tools print and leave."""

    manifest: str
    text: str
    outage: str
    product: str | None


PROJECTS = {
    "python": Project("requirements.txt", "six", "error sending request for url", "shapes.pyc"),
    "go": Project("go.mod", "module shapes\n", 'go: a@v1: Get "http://proxy/a": EOF', None),
    "rust": Project(
        "Cargo.toml", '[package]\nname = "shapes"', "from `http://a/`, got 503", "target/debug/a"
    ),
    "javascript": Project(
        "package.json", '{"dependencies": {"a": "1"}}', "npm error code E503", "node_modules/a/index.js"
    ),
    "java": Project(
        "pom.xml", "<project/>", "Could not transfer artifact: status code: 503", "target/A.class"
    ),
    "c": Project("CMakeLists.txt", "project(shapes)", "fatal: unable to access 'http://a/'", "build/a.o"),
}


@pytest.fixture
def declared(sample, tmp_path):
    """The sample's language and project, and a repository of them."""
    language = languages.of(sample.path)
    project = PROJECTS[language.name]
    files = {sample.path: sample.source, sample.test_path: sample.test, project.manifest: project.text}
    mirror = Mirror(str(repository(tmp_path / "repo", files)))
    return SimpleNamespace(language=language, project=project, mirror=mirror, commit=mirror.pin("main")[0])


def test_it_proposes_a_runtime_for_what_is_declared(sample, declared):
    trees = Trees(declared.commit, declared.commit, declared.commit)
    ecosystem = declared.language.ecosystem()(declared.mirror, trees, [sample.test_path])
    assert ecosystem.needs_runtime()
    first = next(ecosystem.recipes())
    assert first.about and first.runtime.setup and not first.is_repair


def test_its_manifest_decides_whether_a_setup_is_shared_and_its_source_does_not(sample, declared):
    tree = declared.mirror.tree(declared.commit)

    def key_without(path):
        return setup_key(Runtime(setup="make"), None, {name: tree[name] for name in tree.keys() - {path}})

    assert key_without(sample.path) == key_without(None) != key_without(declared.project.manifest)


def test_its_products_are_no_part_of_a_submission(sample, declared):
    products = set(filter(None, [declared.project.product]))
    snapshot = Snapshot(declared.mirror, declared.commit, DEFAULT_KEEP)
    assert snapshot.ignored([*products, f"new/{sample.path}"], {}) == products


def test_its_installers_outage_is_no_failure_of_the_task(sample):
    printed = PROJECTS[languages.of(sample.path).name].outage
    assert "is down" in outages.cause_of(CommandResult(1, Printed.of(printed.encode())), Quotas())


@pytest.mark.parametrize("locator", toolchains.LOCATORS, ids=lambda locator: locator.program)
def test_a_toolchain_tells_where_it_lies(locator):
    need(shutil.which(locator.program), f"{locator.program} is not installed")
    root = sh(locator.program, *locator.question, cwd="/", env=os.environ | locator.variables)
    assert Path(root, locator.landmark).exists()


def test_no_ecosystem_is_imported_until_inference_needs_it():
    loaded = sh(sys.executable, "-c", "import sys, tribranch.languages.toolchains; print(*sys.modules)")
    assert "languages.go.toolchain" in loaded and ".recipes" not in loaded


def test_no_two_languages_claim_one_name_or_one_suffix():
    claims = [claim for language in languages.LANGUAGES for claim in (language.name, *language.suffixes)]
    assert len(claims) == len(set(claims))
