"""What a language's files and runners are called is known in languages/ alone."""

import ast
import re
import tomllib
from fnmatch import fnmatch

import pytest

from support import ROOT
from tribranch import languages

SOURCE = ROOT / "src/tribranch"
EXCEPTIONS = {
    "Tribranch's own files, and those of a user's project, are Python": (
        "project/*",
        "image/bake.py",
        "runs/sameness.py",
        "settings.py",
        "verify/trial.py",
    ),
    "the viewer's own page is JavaScript": ("viewer/page.py",),
    "the default runtime is a Python with pytest": (
        "agents/programs/__init__.py",
        "sandbox/backends/modal.py",
        "sandbox/backends/python.py",
        "task/suite.py",
    ),
    "Anvil's, Harbor's and SWE-bench's formats name their own files and parsers": (
        "cli/datasets.py",
        "datasets/*",
        "formats/harbor*",
        "formats/swebench*",
    ),
    "a system package is told by its headers, whatever language needs it": ("inference/system/repairs.py",),
    "a forged log imitates what Anvil's parser reads": ("authoring/audit/cheats.py",),
    "advice to a person gives an example": ("authoring/*/survey.py", "verify/expectation.py"),
}


def strings_in(code):
    """All but docstrings."""
    nodes = list(ast.walk(ast.parse(code)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and node not in docstrings:
            yield node.value.decode("latin-1") if isinstance(node.value, bytes) else str(node.value)


def spelt_in(code):
    """The strings that hold a suffix of code, or name or start a language's runner."""
    signs = []
    for language in languages.LANGUAGES:
        signs += [rf"{re.escape(suffix)}\b" for suffix in language.suffixes]
        signs += [rf"\A{runner.name}\Z|{runner.command_pattern}" for runner in language.runners]
    return list(filter(re.compile("|".join(signs)).search, strings_in(code)))


@pytest.mark.parametrize("text", [".go", "*_test.rs", "jest", "cargo test --all", "python -m pytest"])
def test_a_suffix_or_a_runner_is_seen_in_code_and_not_in_its_documentation(text):
    assert spelt_in(f'"{text}"\nname = f"{text}{{rest}}" + "may go on"') == [text]


def test_no_module_outside_languages_spells_a_suffix_or_a_runner():
    excused = ["languages/*"]
    for globs in EXCEPTIONS.values():
        excused += globs
    found = {}
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE).as_posix()
        if not any(fnmatch(name, glob) for glob in excused):
            found[name] = spelt_in(path.read_text())
    assert {name: strings for name, strings in found.items() if strings} == {}


def test_the_contracts_on_imports_name_every_language():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    by_type = {contract["type"]: contract for contract in contracts}
    folders = {type(language).__module__ for language in languages.LANGUAGES}
    assert folders == set(by_type["independence"]["modules"])
    assert folders <= set(by_type["protected"]["protected_modules"])
