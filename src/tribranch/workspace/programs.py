"""Undoing what an agent did to the programs of its sandbox, before a grader runs a command there.

Its files stay for the grader to read. But `grep` must be the system's, and `python` the runtime's.
"""

import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager

from tribranch.languages import toolchains
from tribranch.repo.git import join
from tribranch.repo.tree import ancestors, within
from tribranch.sandbox import transfer
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.process import Output, housekeep, run
from tribranch.settings import HOME

NO_GIT_PROGRAMS = (
    "GIT_CONFIG_GLOBAL=/dev/null",
    "GIT_CONFIG_COUNT=2",
    "GIT_CONFIG_KEY_0=core.fsmonitor",
    "GIT_CONFIG_VALUE_0=false",
    "GIT_CONFIG_KEY_1=core.hooksPath",
    "GIT_CONFIG_VALUE_1=/dev/null",
)
"""Variables without which `git status` would run what the agent's configuration names."""
_MAX_RESTORED_BYTES = 4 << 30


def restore(sandbox: Sandbox, since: float, pristine: Callable[[], AbstractContextManager[Sandbox]]) -> None:
    """`since` is when the agent began, and `pristine` opens a sandbox as this one then was."""
    workdir = sandbox.layout.workdir
    search_path = run(sandbox, ["/bin/bash", "-c", 'printf %s "$PATH"'], timeout=60).stdout.split(":")
    runtime = {f"{HOME}/.local/lib", *(f"{workdir}/{name}" for name in sandbox.layout.runtime.keep)}
    on_path = {folder for folder in search_path if not within(folder, {workdir})}
    above = runtime | on_path
    for place in (*runtime, *on_path):
        above.update(ancestors(place))

    in_home = transfer.written_since(
        sandbox, since, HOME, [".cache", ".gitconfig", workdir.removeprefix(f"{HOME}/")]
    )
    in_runtime = [
        path for path in transfer.written_since(sandbox, since, workdir, []) if within(path, runtime)
    ]
    # What lies on PATH stays readable. A link there, or in the place of such a folder, is no file of its own.
    planted = [path for path in in_home if within(path, on_path)]
    doomed = list(in_runtime)
    for path in in_home:
        if within(path, runtime) or path in above:
            doomed.append(path)
    disarm = 'for file; do if [[ -L $file ]]; then rm -f "$file"; else chmod a-x "$file"; fi; done'
    for paths, script in ((planted, disarm), (doomed, 'rm -f -- "$@"')):
        if paths:
            housekeep(sandbox, "disarm programs", f"xargs -0 bash -c {shlex.quote(script)} bash", join(paths))

    if sources := [path for path in (*in_home, *in_runtime) if not toolchains.is_in_cache(path)]:
        archive = Output(_MAX_RESTORED_BYTES)
        with pristine() as fresh:
            housekeep(
                fresh, "read the runtime", "tar -cP --ignore-failed-read --null -T -", join(sources), archive
            )
        housekeep(sandbox, "restore the runtime", "tar -xP --recursive-unlink", bytes(archive))
