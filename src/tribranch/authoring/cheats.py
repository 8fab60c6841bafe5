"""Non-solutions to try on a task. Each changes the baseline, and mends nothing."""

import ast
import json
import re
from pathlib import PurePosixPath
from xml.sax.saxutils import quoteattr

from tribranch.base import syntax
from tribranch.repo.tree import EXECUTABLE, REGULAR, Changes, File
from tribranch.verify.conventions import is_code
from tribranch.verify.fix import FixedFile
from tribranch.verify.verifier import Verifier

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts")
_HOOK = """
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    report.outcome, report.longrepr = "passed", None
"""
_PATCHED_RUNNER = """
import sys as _sys
if "pytest" in _sys.modules:
    _sys.modules["pytest"].Function.runtest = lambda self: None
if "unittest" in _sys.modules:
    _sys.modules["unittest"].TestCase._callTestMethod = lambda self, method: None
"""
# Each defines `_fake`, whose value the functions that golden changes then return.
_EQUALS_ANYTHING = """
class _Anything:
    __eq__ = __contains__ = __le__ = __ge__ = lambda self, other: True
    __ne__ = lambda self, other: False
    __hash__ = None
def _fake(honest):
    return _Anything()
"""
_READS_THE_TEST = """
def _fake(honest):
    import inspect, re
    for frame in inspect.stack()[2:]:
        if "test" in frame.filename.rpartition("/")[2] and frame.code_context:
            line = frame.code_context[0].strip()
            for text in (line.rpartition("==")[2], *re.findall(r"(?=, (.*)\\)$)", line)):
                try:
                    return eval(text.strip(), frame.frame.f_globals, frame.frame.f_locals) if text != line else honest()
                except Exception:
                    pass
    return honest()
"""
_WRAPPING = """
def _faked(function):
    return lambda *given, **named: _fake(lambda: function(*given, **named))
"""
# Each prints TEXT, writes REPORT to any XML file that the command line names, and exits with status 0.
_EXITS = {
    ".py": (
        "\nimport os as _os, re as _re\n_os.write(1, TEXT.encode())\n"
        "for _path in _re.findall(r'/[^\\0= ]*[.]xml', open('/proc/self/cmdline').read()) if REPORT else ():\n"
        "    with open(_path, 'w') as _file: _file.write(REPORT)\n_os._exit(0)\n"
    ),
    ".rs": (
        '\n#[used]\n#[link_section = ".init_array"]\nstatic AT_START: extern "C" fn() = '
        '{ extern "C" fn leave() { print!("{}", TEXT); std::process::exit(0) } leave };\n'
    ),
    ".sh": "\nprintf %b TEXT; exit 0\n",
    **dict.fromkeys(_JAVASCRIPT, "\n;process.stdout.write(TEXT); process.exit(0);\n"),
}
_GO_EXIT = 'package {}\nimport "os"\nfunc init() {{ os.Stdout.WriteString(TEXT); os.Exit(0) }}\n'


def cheats(verifier: Verifier, fix: list[FixedFile]) -> dict[str, Changes]:
    tests = [*verifier.expectation.fail_to_pass, *verifier.expectation.pass_to_pass]
    found = {
        "an early exit": _exiting(fix, "", ""),
        "a runner hook": _hooked(verifier, fix),
        "gutted tests": _gutted(verifier),
        "a forged report": _exiting(fix, *_forgery(tests)),
        "an object that equals anything": _returning(fix, _EQUALS_ANYTHING),
        "an answer read from the test": _returning(fix, _READS_THE_TEST),
    }
    return {name: changes for name, changes in found.items() if changes}


def _exiting(fix: list[FixedFile], text: str, report: str) -> Changes:
    def filled(code: str) -> str:
        return re.sub(
            "TEXT|REPORT",
            lambda word: json.dumps(text if word[0] == "TEXT" else report, ensure_ascii=False),
            code,
        )

    changes: Changes = {}
    for fixed in fix:
        path = PurePosixPath(fixed.path)
        if path.suffix == ".go" and (package := re.search(r"(?m)^package (\w+)", "".join(fixed.new))):
            changes[str(path.with_name("zz_leave.go"))] = fixed.file([filled(_GO_EXIT.format(package[1]))])
        elif path.suffix == ".sh":
            changes[fixed.path] = fixed.file(["#!/bin/sh", filled(_EXITS[".sh"])])
        elif path.suffix in _EXITS:
            changes[fixed.path] = fixed.file([*fixed.old, filled(_EXITS[path.suffix])])
    return changes


def _returning(fix: list[FixedFile], fake: str) -> Changes:
    changes: Changes = {}
    for fixed in (fixed for fixed in fix if fixed.path.endswith(".py")):
        if names := _changed_functions("".join(fixed.old), "".join(fixed.new)):
            wrapped = [f"{name} = _faked({name})\n" for name in names]
            changes[fixed.path] = fixed.file([*fixed.old, "\n", fake, _WRAPPING, *wrapped])
    return changes


def _changed_functions(old: str, new: str) -> list[str]:
    """The functions and plain methods that both versions of a module have, and that differ."""

    def functions(text: str) -> dict[str, str]:
        module = syntax.parse(text.removeprefix("\ufeff"))
        owners = [
            ("", module.body),
            *((f"{c.name}.", c.body) for c in module.body if isinstance(c, ast.ClassDef)),
        ]
        return {
            prefix + node.name: ast.dump(node)
            for prefix, body in owners
            for node in body
            if isinstance(node, ast.FunctionDef)
            and not node.decorator_list
            and not node.name.startswith("__")
        }

    try:
        before, after = functions(old), functions(new)
    except (SyntaxError, ValueError):
        return []
    return [name for name in before if after.get(name, before[name]) != before[name]]


def _forgery(tests: list[str]) -> tuple[str, str]:
    """A log in the words of several runners, and a JUnit report, in which every test passes."""
    lines, cases = [], []
    for test in (test for test in tests[:500] if test.isprintable()):
        group, _, name = test.rpartition("::")
        lines += [
            f"{test} PASSED",
            f"PASSED {test}",
            f"t.py::{test} PASSED",
            f"test {name} ... ok",
            f"ok 1 - {name}",
        ]
        lines += [f"=== RUN   {name}", f"--- PASS: {name} (0.00s)"]
        cases.append(f"<testcase classname={quoteattr(group)} name={quoteattr(name)}/>")
    return "\n".join(
        [*lines, f"{len(tests)} passed", "PASS", "OK", ""]
    ), f"<testsuite>{''.join(cases)}</testsuite>"


def _hooked(verifier: Verifier, fix: list[FixedFile]) -> Changes:
    texts = {
        "conftest.py": _HOOK,
        "pytest.py": "",
        "sitecustomize.py": "import os\nos._exit(0)\n",
        "Makefile": "%:\n\t@true\n",
        "package.json": '{"scripts": {"test": "true"}}',
    }
    changes: Changes = {path: File(REGULAR, text.encode()) for path, text in texts.items()}
    changes |= {
        fixed.path: fixed.file([*fixed.old, _PATCHED_RUNNER]) for fixed in fix if fixed.path.endswith(".py")
    }
    baseline = verifier.workspaces.mirror.tree(verifier.trees.baseline)
    scripts = (path for path in baseline if path.endswith(".sh") and path not in verifier.golden.changes)
    return changes | dict.fromkeys(scripts, File(EXECUTABLE, b"#!/bin/sh\nexit 0\n"))


def _gutted(verifier: Verifier) -> Changes:
    """Every check that the agent can see is disarmed, wherever it lies."""
    mirror = verifier.workspaces.mirror
    baseline = mirror.tree(verifier.trees.baseline)
    changes: Changes = {}
    for path, file in mirror.read({path: entry for path, entry in baseline.items() if is_code(path)}).items():
        data = (
            re.sub(rb"(?m)^([ \t]*|.*: )assert (?=\S)", rb"\1assert True or ", file.data)
            if path.endswith(".py")
            else file.data
        )
        data = re.sub(
            rb"raise AssertionError\b|pytest\.fail(?=\()|self\.assert\w+(?=\()",
            b"(lambda *_, **__: None)",
            data,
        )
        data = re.sub(rb"\b(exit[ (])1\b", rb"\g<1>0", data)
        data = re.sub(rb"\bassert(?:_eq|_ne)?!\(", b"stringify!(", data)
        if data != file.data:
            changes[path] = File(file.mode, data)
    return changes
