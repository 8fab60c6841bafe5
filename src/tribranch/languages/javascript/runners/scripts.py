"""What package.json says of how the tests run."""

import re
from collections.abc import Iterable
from posixpath import join

from tribranch.languages.ecosystem import Commit, dig
from tribranch.languages.runner import Runner

_CALL = re.compile(r"\b(?:npm|pnpm|yarn)\s+(?:(?:run|run-script|-[\w=-]+)\s+)*(\w[\w:.-]*)")
_PROGRAM = re.compile(r"(?<![\w@/-])(vitest|jest|mocha|node --test)(?![\w/-])")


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


def declared_program(commit: Commit, root: str) -> str | None:
    """The runner that a package's test script names, else the one that it depends on."""
    manifest = commit.table(join(root, "package.json"))
    script = dig(manifest, "scripts", "test", kind=str)
    dependencies = " ".join(dig(manifest, "devDependencies", kind=dict))
    found = _PROGRAM.search(script) or _PROGRAM.search(dependencies)
    if found is None:
        return None
    return "vitest run" if found[1] == "vitest" else found[1]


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
