"""What bubblewrap shows of the host: an allow-list, read-only, with our own secrets covered."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.base.package import PACKAGE
from tribranch.errors import UsageError
from tribranch.languages import toolchains
from tribranch.languages.toolchain import Locator
from tribranch.sandbox.backends import python
from tribranch.sandbox.base import (
    AGENT_UID,
    CERTIFICATES,
    SYSTEM_PATH,
    TOOLS,
    Abilities,
    Layout,
)
from tribranch.settings import HOME, Settings

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
_ETC = """
    alternatives ld.so.* localtime timezone os-release debian_version mime.types protocols services terminfo fonts
    perl magic ssl/certs ssl/openssl.cnf ssl/cert.pem ca-certificates pki/ca-trust pki/tls/certs
"""
OWN_FILES = {
    "passwd": f"root:x:0:0::/root:/bin/bash\nubuntu:x:{AGENT_UID}:{AGENT_UID}::{HOME}:/bin/bash\n"
    "nobody:x:65534:65534::/nonexistent:/bin/false\n",
    "group": f"root:x:0:\nubuntu:x:{AGENT_UID}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


class HostView:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.toolchains = named_toolchains(settings)
        self.toolchains += [path for path in installed_toolchains().values() if path not in self.toolchains]
        path = ":".join([*(f"{path}/bin" for path in self.toolchains), f"{TOOLS}/bin", SYSTEM_PATH])
        self.variables = {"PATH": path}
        self.abilities = Abilities(shows_host=True)
        self.identity = cache.key("bwrap", python.software(), python.PREFIX, self.toolchains)
        self._etc = _shown_of_etc()
        self._etc_name = cache.key(OWN_FILES, [(path, path.stat().st_mtime_ns) for path in self._etc])
        self._arguments = self._system()

    def entries(self) -> list[Path]:
        """The cache entries that must stay while a sandbox runs."""
        return [python.cached(), cache.entry("etc", self._etc_name, self._copy_etc)]

    def home(self) -> Path | None:
        return None

    def program(self, name: str) -> list[str]:
        return [name]

    def below(self, layout: Layout) -> list[str]:
        return []

    def above(self, layout: Layout, workspace: Path) -> list[str]:
        """bubblewrap's arguments that go after the writable folders."""
        tools, etc = self.entries()
        shown = layout.shown | network_files(layout)
        arguments = all_but(etc, "", set(shown))
        arguments += [*self._arguments, *show(tools, TOOLS)]
        for target, source in shown.items():
            if not any(map(Path(target).is_relative_to, self._shown)):
                arguments += show(source, target)
        return arguments + covering_packages(layout)

    def _copy_etc(self, folder: Path) -> None:
        """One mount costs far less than one for each of its entries."""
        (etc := folder / "etc").mkdir()
        on_host("cp", "-RH", "--preserve=mode", "--parents", *self._etc, folder, check=False)
        etc.chmod(0o755)
        for name, text in OWN_FILES.items():
            (etc / name).write_text(text)
            (etc / name).chmod(0o644)

    def _system(self) -> list[str]:
        arguments: list[str] = []
        self._shown: list[Path] = []
        system = [Path("/", name) for name in _SYSTEM]
        for path in [*system, python.PREFIX, *self.toolchains]:
            if path in system and path.is_symlink():
                arguments += ["--symlink", os.readlink(path), str(path)]
            elif path.exists() and not any(path.is_relative_to(shown) for shown in self._shown):
                arguments += show(path, str(path))
                self._shown.append(path)
        covered: list[Path] = []
        for secret in secrets(self._settings):
            inside = any(secret.is_relative_to(shown) for shown in self._shown)
            if inside and not any(map(secret.is_relative_to, covered)):
                arguments += covering(secret)
                covered.append(secret)
        return arguments


def _shown_of_etc() -> list[Path]:
    paths = []
    for glob in (*_ETC.split(), *toolchains.gathered(lambda toolchain: toolchain.etc)):
        paths += sorted(Path("/etc").glob(glob))
    return [path for path in paths if path.exists()]


def secrets(settings: Settings) -> list[Path]:
    """Folders to cover where an allowed one happens to hold them, as /usr does /usr/src/app."""
    root = settings.root
    base = {"base": sys.base_prefix, "platbase": sys.base_prefix}
    folders = [root, root / (settings.repo or "."), cache.folder("python").parent, PACKAGE.parent]
    folders += [Path(sysconfig.get_path("purelib", vars=variables)) for variables in (None, base)]
    return sorted({folder.resolve() for folder in folders if folder.is_dir()})


def named_toolchains(settings: Settings) -> list[Path]:
    folders = [(settings.root / Path(path).expanduser()).resolve() for path in settings.toolchains]
    if missing := [path for path in folders if not path.is_dir()]:
        raise UsageError(f"The `toolchains` setting names {missing[0]}, which is not a folder.")
    return folders


def installed_toolchains() -> dict[str, Path]:
    """Where each of the user's own lies, by its program, if a version manager put it off the system's PATH."""
    return {locator.program: root for locator in toolchains.LOCATORS if (root := _located(locator))}


def _located(locator: Locator) -> Path | None:
    program = shutil.which(locator.program)
    if not program or os.path.dirname(program) in SYSTEM_PATH.split(":"):
        return None
    offline = {**os.environ, **locator.variables}
    answer = on_host(program, *locator.question, cwd="/", env=offline, timeout=60, check=False)
    root = Path(os.fsdecode(answer.stdout.data.strip()) or "/").resolve()
    is_shared = root in (Path.home(), Path.home() / ".local", Path("/usr"))
    return root if (root / locator.landmark).exists() and not is_shared else None


def parents(target: str) -> list[str]:
    """Left to itself, bubblewrap makes the folders above a mount for root alone."""
    arguments = []
    for folder in reversed(Path(target).parents[:-1]):
        arguments += ["--dir", str(folder)]
    return arguments


def show(source: Path, target: str) -> list[str]:
    return [*parents(target), "--ro-bind", str(source), target]


def covering(folder: Path | str) -> list[str]:
    return ["--tmpfs", str(folder), "--remount-ro", str(folder)]


def covering_packages(layout: Layout) -> list[str]:
    arguments = []
    for source in layout.shown.values():
        for folder in toolchains.packages_to_hide(source):
            arguments += covering(folder)
    return arguments


def network_files(layout: Layout) -> dict[str, Path]:
    """This machine's DNS settings and, for `setup`, the settings and certificates of its package indexes."""
    paths = ["/etc/resolv.conf"] if layout.has_network else []
    if layout.role == "setup":
        paths += [f"/etc/{name}" for name in toolchains.gathered(lambda toolchain: toolchain.setup_etc)]
        paths += [os.environ.get(name, "") for name in CERTIFICATES]
    return {os.path.abspath(path): Path(path).resolve() for path in paths if os.path.isfile(path)}


def all_but(root: Path, folder: str, holes: set[str]) -> list[str]:
    """Show a folder entry by entry, leaving `holes` free, since a read-only mount can get no new mount point."""
    arguments = []
    for item in os.scandir(f"{root}{folder}"):
        if (path := f"{folder}/{item.name}") in holes:
            continue
        if any(hole.startswith(f"{path}/") for hole in holes):
            arguments += ["--dir", path]
            if item.is_dir(follow_symlinks=False):
                arguments += all_but(root, path, holes)
        elif item.is_symlink():
            arguments += ["--symlink", os.readlink(item.path), path]
        else:
            arguments += ["--ro-bind", item.path, path]
    return arguments
