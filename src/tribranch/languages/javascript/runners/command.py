"""Changing how a command starts Node, whether it does so itself or through a script of package.json."""

import re
from shlex import quote

from tribranch.languages.runner import Runner
from tribranch.task.test_id import TestId


def with_options(runner: Runner, options: str, *rewrites: tuple[str, str]) -> str:
    """The runner's command, with `options` for every Node that it starts.

    Each rewrite is a pattern and its replacement, which `re` and `sed -E` must read alike.
    """
    # A command that sets the variable itself would otherwise drop our options.
    rewrites = (*rewrites, (r"\bNODE_OPTIONS=", f"NODE_OPTIONS='{options} '"))
    command = _on_wanted_files(runner)
    for pattern, replacement in rewrites:
        command = re.sub(pattern, replacement, command)
    script = "".join(f"s#{pattern}#{replacement}#g\n" for pattern, replacement in rewrites)
    return (
        f"find . -name node_modules -prune -o -name package.json -type f -exec sed -Ei {quote(script)} {{}} +\n"
        f'export NODE_OPTIONS="{options} $NODE_OPTIONS"\n{command}'
    )


def _on_wanted_files(runner: Runner) -> str:
    wanted = {TestId(test).container for test in runner.options.only or ()}
    if wanted and wanted.issubset(runner.suite.test_files):
        return runner.suite.model_copy(update={"test_files": sorted(wanted)}).command
    return runner.command
