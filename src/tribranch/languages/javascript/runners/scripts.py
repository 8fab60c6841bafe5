"""What package.json says of how the tests run."""

import re
from collections.abc import Iterable
from itertools import groupby, pairwise
from posixpath import normpath

from tribranch.languages.ecosystem import Commit, dig
from tribranch.languages.javascript.runners import configuration
from tribranch.languages.runner import Runner

_CALL = re.compile(r"\b(?:npm|pnpm|yarn)\s+(?:(?:run|run-script|-[\w=-]+)\s+)*(\w[\w:.-]*)")
_FRAMEWORKS = ("vitest", "jest", "mocha", "ava", "tape", "tap", "qunit")
_PROGRAM = re.compile(rf"(?<![\w@.:-])_?({'|'.join(_FRAMEWORKS)}|--test)(?![\w/:-])")
_STARTS = re.compile(rf"node|tsx|\S*?_?\b({'|'.join(_FRAMEWORKS)})")
_WORD = re.compile(r"""&&|\|\|?|;|(?:"[^"]*"|'[^']*'|[^\s;|&]|&(?!&))+""")
_BETWEEN_STEPS = ("&&", "||", "|", ";")
_NEEDLESS = re.compile(
    r"run|watch|-w|--(watch|watchAll|run|coverage|experimental-test-coverage|coverage\S*=\S*)"
)
_TAKES_NO_VALUE = re.compile(
    r"[^-].*|.*=.*|--|--no-.*|--(test|exit|recursive|bail|verbose|run|ci|silent|globals|runInBand|passWithNoTests"
    r"|check-leaks|colors?|coverage|watch|serial|forceExit|enable-source-maps|experimental-(?!loader)[\w-]+)"
)
"""After any other option, a word may be its value."""
_FOR_SOME_FILES = {"vitest": ["--run"], "jest": ["--runTestsByPath"]}
"""Jest would take each path for a regular expression."""


def scripts_behind(command: str, commit: Commit, runners: Iterable[type[Runner]]) -> str:
    """What `npm test` or the like stands for, or nothing.

    Where scripts call each other, only those that start a test runner are returned. Files that a test command
    names are protected, and a linter's script would name the source.
    """
    if not _CALL.search(command):
        return ""
    called = _called(command, _scripts(commit))
    starts_a_runner = re.compile("|".join(runner.command_pattern for runner in runners))
    testing = list(filter(starts_a_runner.search, called))
    return "\n".join(testing or called[:1])


def declared_command(project: Commit) -> str | None:
    """How a package starts its runner, ready for some files to follow. Without a script, by what it depends on."""
    depends_on = dig(project.table("package.json"), "devDependencies", kind=dict)
    program = next(filter(depends_on.__contains__, _FRAMEWORKS), None)
    return scripted_command(project) or (program and " ".join(_for_some_files(program, project)))


def scripted_command(project: Commit) -> str | None:
    for script in _called("npm test", _scripts(project)):
        steps = groupby(_WORD.findall(script), _BETWEEN_STEPS.__contains__)
        for step in (" ".join(words) for _, words in steps):
            if _PROGRAM.search(step) and not _CALL.search(step) and (words := _for_some_files(step, project)):
                return " ".join(words)
    return None


def _for_some_files(step: str, project: Commit) -> list[str]:
    """Its variables, its program and its options. Coverage, watching and its own choice of files are left out."""
    words = _WORD.findall(step)
    start = next((at for at, word in enumerate(words) if _STARTS.fullmatch(word)), None)
    if start is None:
        return []
    kept = [*filter(re.compile(r"\w+=").match, words[:start]), words[start]]
    tests = list(filter(configuration.TEST_FILE.search, project.tree))
    for before, word in pairwise(words[start:]):
        is_value = not (word.startswith("-") or _TAKES_NO_VALUE.fullmatch(before))
        if is_value or not (_NEEDLESS.fullmatch(word) or _selects(word, tests)):
            kept.append(word)
    program = _PROGRAM.search(step)
    return kept + _FOR_SOME_FILES.get(program[1] if program else "", [])


def _selects(word: str, tests: list[str]) -> bool:
    path = normpath(word.strip("\"'"))
    is_pattern = bool(re.search(r"[*{]", path)) and not word.startswith("-")
    return is_pattern or path == "." or any(f"{test}/".startswith((f"{path}/", f"{path}.")) for test in tests)


def _scripts(commit: Commit) -> dict[str, str]:
    declared = dig(commit.table("package.json"), "scripts", kind=dict)
    scripts = {name: script for name, script in declared.items() if isinstance(script, str)}
    return {"t": scripts.get("test", ""), **scripts}


def _called(command: str, scripts: dict[str, str]) -> list[str]:
    """The scripts that a command calls, and then those that they call."""
    names = [name for name in _CALL.findall(command) if name in scripts]
    for name in names:
        calls = scripts.keys() & _CALL.findall(scripts[name])
        names += sorted(calls.difference(names))
    return [scripts[name] for name in names]
