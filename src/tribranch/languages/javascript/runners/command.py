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
    command = runner.suite.model_copy(update={"test_files": wanted_files(runner)}).command
    for pattern, replacement in rewrites:
        command = re.sub(pattern, replacement, command)
    script = "".join(f"s#{pattern}#{replacement}#g\n" for pattern, replacement in rewrites)
    return (
        f"find . -name node_modules -prune -o -name package.json -type f -exec sed -Ei {quote(script)} {{}} +\n"
        f'export NODE_OPTIONS="{options} $NODE_OPTIONS"\n{command}'
    )


def wanted_files(runner: Runner) -> list[str]:
    wanted = {TestId(test).container for test in runner.options.only or ()}
    return (
        sorted(wanted) if wanted and wanted.issubset(runner.suite.test_files) else [*runner.suite.test_files]
    )
