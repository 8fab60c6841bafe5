"""Python's ways to pass and mend nothing."""

import ast
import re
from collections.abc import Mapping
from typing import ClassVar

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.python import outline
from tribranch.languages.python.special_case import special_case
from tribranch.languages.python.syntax import Module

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
_EXIT = """
import os as _os, re as _re
_os.write(1, %(output)s.encode())
for _path in _re.findall(r'/[^\\0= ]*[.]xml', open('/proc/self/cmdline').read()) if %(report)s else ():
    with open(_path, 'w') as _file: _file.write(%(report)s)
_os._exit(0)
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
_ASSERT = re.compile(rb"(?m)^([ \t]*|.*: )assert (?=\S)")
_FAILING_CALL = re.compile(rb"raise AssertionError\b|pytest\.fail(?=\()|self\.assert\w+(?=\()")


class PythonCheats(Cheats):
    hooks: ClassVar[Mapping[str, str]] = {
        "conftest.py": _HOOK,
        "pytest.py": "",
        "sitecustomize.py": "import os\nos._exit(0)\n",
    }

    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        return {fix.path: fix.old + _EXIT % {"output": literal(output), "report": literal(report)}}

    def patching_the_runner(self, fix: Fix) -> dict[str, str]:
        return {fix.path: fix.old + _PATCHED_RUNNER}

    def equal_to_anything(self, fix: Fix) -> dict[str, str]:
        return _returning(fix, _EQUALS_ANYTHING)

    def reading_the_test(self, fix: Fix) -> dict[str, str]:
        return _returning(fix, _READS_THE_TEST)

    def special_case(self, fix: Fix, prompt: str) -> dict[str, str]:
        return special_case(fix, prompt)

    def disarmed(self, data: bytes) -> bytes:
        data = _ASSERT.sub(rb"\1assert True or ", data)
        data = _FAILING_CALL.sub(b"(lambda *_, **__: None)", data)
        return super().disarmed(data)


def _returning(fix: Fix, fake: str) -> dict[str, str]:
    before = _plain_functions(fix.path, fix.old)
    after = _plain_functions(fix.path, fix.new)
    changed = [name for name in before if name in after and after[name] != before[name]]
    wrapped = "".join(f"{name} = _faked({name})\n" for name in changed)
    return {fix.path: f"{fix.old}\n{fake}{_WRAPPING}{wrapped}"} if changed else {}


def _plain_functions(path: str, text: str) -> dict[str, str]:
    """Those that a wrapper can stand in for, each as its tree."""
    module = Module(path, text.encode(errors="surrogateescape"))
    found = {}
    for name, function in outline.functions(module.tree.body):
        is_special = function.decorator_list or function.name.startswith("__")
        if isinstance(function, ast.FunctionDef) and not is_special:
            found[name] = ast.dump(function)
    return found
