"""The step of Dockerfile.hud that puts the repository and its dependencies into the image.

It sees no task, so editing one leaves its layer cached.
"""

import json
import os
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.errors import TaskError, TribranchError
from tribranch.repo.mirror import STAMP, TOKEN, Mirror, is_url
from tribranch.repo.pack import pack
from tribranch.sandbox import setup
from tribranch.sandbox.backends import python
from tribranch.sandbox.backends.engine import PRIVATE
from tribranch.sandbox.backends.uid import IMAGE_VARIABLES, TESTS_UID, SeparateUsers
from tribranch.sandbox.base import AGENT_UID, TOOLS, Layout
from tribranch.settings import HOME, PREFIX, Settings
from tribranch.task.runtime import Limits, Runtime
from tribranch.workspace.snapshot import Snapshot

REPOSITORY = Path(PRIVATE, "repo")
MIRRORS = "mirrors"
"""The folder of REPOSITORY that holds the repositories which single tasks name."""
_SECRET = Path("/run/secrets", TOKEN)
_OF_THE_BUILD = {
    "REPO_URL",
    "FOLDER_NAME",
    "TRIBRANCH_PROTOCOL",
    "ENGINE",
    "PYTHONPATH",
    "HOME",
    "HOSTNAME",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
}


def bake() -> None:
    """REPOSITORY holds pyproject.toml and, when `imagectl` builds, the mirror and the host's settings."""
    given = REPOSITORY / "settings.json"
    settings = Settings.load(REPOSITORY, **(json.loads(given.read_text()) if given.exists() else {}))
    has_repository = (REPOSITORY / STAMP).exists() or _fetch(settings)
    variables = {
        k: v for k, v in os.environ.items() if k not in _OF_THE_BUILD and not k.lower().endswith("_proxy")
    }
    IMAGE_VARIABLES.write_text(json.dumps({k: v for k, v in variables.items() if "@" not in v}))
    python.assemble(Path(TOOLS))
    _add_users()
    if settings.setup:
        _install(settings, has_repository)
    Path(settings.workdir).mkdir(parents=True, exist_ok=True)
    for path in (HOME, settings.workdir):
        os.chown(path, AGENT_UID, AGENT_UID)
    _write_launcher(settings, has_repository)
    shutil.rmtree(cache.folder("scratch").parent)


def _fetch(settings: Settings) -> bool:
    if settings.repo is None:
        return False
    if not is_url(settings.repo):
        raise TaskError(
            f"A build cannot see the local path {settings.repo}. Build with `imagectl -b`, which sends it."
        )
    mirror = Mirror(settings.repo, _SECRET.read_text().strip() if _SECRET.exists() else None)
    pack(mirror, REPOSITORY)
    return True


def _add_users() -> None:
    for uid, name in ((AGENT_UID, "ubuntu"), (TESTS_UID, "tests")):
        if on_host("getent", "passwd", str(uid), check=False).exit_code:
            on_host("useradd", "-M", "-u", str(uid), "-d", HOME, "-s", "/bin/bash", name)


def _install(settings: Settings, has_repository: bool) -> None:
    """Run `setup` on the default branch. That may hold solutions, so only the kept paths survive."""
    layout = Layout(settings.workdir, Runtime.of(settings), Limits.of(settings), role="setup")
    if has_repository:
        mirror = Mirror(str(REPOSITORY))
        layout = replace(layout, tree=Snapshot.of(mirror, mirror.pin("HEAD")[0], settings.keep).tree)
    with cache.scratch() as saved:
        with SeparateUsers(settings).open(layout) as sandbox:
            setup.run_setup(sandbox)
            setup.save(Path(HOME), Path(settings.workdir), layout, saved)
        on_host("mv", "-T", saved / "home", HOME)
        on_host("mv", "-T", saved / "workspace", settings.workdir)
    on_host("chown", "-hR", f"{AGENT_UID}:{AGENT_UID}", HOME, settings.workdir)
    SeparateUsers.forget_pristine()


def _write_launcher(settings: Settings, has_repository: bool) -> None:
    """The settings of the build become defaults, which `docker run -e` can still override."""
    values = settings.model_dump(
        mode="json", exclude_defaults=True, exclude={"repo", "sandbox", "toolchains"}
    )
    lines = [
        "#!/bin/sh",
        f"cd {PRIVATE}/project",
        f"export XDG_CACHE_HOME={PRIVATE}/cache PYTHONPATH={PRIVATE}/engine/src",
    ]
    for key, value in values.items():
        name, text = PREFIX + key.upper(), value if isinstance(value, str) else json.dumps(value)
        lines.append(f'[ -n "${name}" ] || export {name}={shlex.quote(text)}')
    lines.append(
        f"export {PREFIX}SANDBOX=uid {PREFIX}MIRRORS={REPOSITORY}/{MIRRORS}"
        + f" {PREFIX}REPO={REPOSITORY}" * has_repository
    )
    launcher = Path(PRIVATE, "tribranch")
    launcher.write_text("\n".join([*lines, f'exec {sys.executable} -P -m tribranch "$@"', ""]))
    launcher.chmod(0o700)
    Path("/usr/local/bin/tribranch").symlink_to(launcher)


if __name__ == "__main__":
    try:
        bake()
    except TribranchError as error:
        sys.exit(f"error: {error}")
