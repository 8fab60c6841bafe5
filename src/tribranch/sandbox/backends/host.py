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
from tribranch.sandbox.backends import python
from tribranch.sandbox.base import (
    AGENT_UID,
    CERTIFICATES,
    SYSTEM_PATH,
    TOOLS,
    Abilities,
    Layout,
    site_packages,
)
from tribranch.settings import HOME, Settings

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
_ETC = (
    *("alternatives", "ld.so.*", "localtime", "timezone", "os-release", "debian_version", "mime.types"),
    *("protocols", "services", "terminfo", "fonts", "perl", "python3*", "java*", "maven", "magic"),
    *("ssl/certs", "ssl/openssl.cnf", "ssl/cert.pem", "ca-certificates", "pki/ca-trust", "pki/tls/certs"),
)
_TOOLCHAINS = {
    "rustc": (["--print", "sysroot"], "lib/rustlib"),
    "go": (["env", "GOROOT"], "src/runtime"),
    "node": (["-p", "path.resolve(process.execPath, '../..')"], "include/node"),
}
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
        self.variables, self.abilities = {"PATH": path}, Abilities(shows_host=True)
        self.identity = cache.key("bwrap", python.software(), python.PREFIX, self.toolchains)
        self._etc = [path for pattern in _ETC for path in sorted(Path("/etc").glob(pattern)) if path.exists()]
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


def secrets(settings: Settings) -> list[Path]:
    """Folders to cover where an allowed one happens to hold them, as /usr does /usr/src/app."""
    root, base = settings.root, {"base": sys.base_prefix, "platbase": sys.base_prefix}
    folders = [root, root / (settings.repo or "."), cache.folder("python").parent, PACKAGE.parent]
    folders += [Path(sysconfig.get_path("purelib", vars=variables)) for variables in (None, base)]
    return sorted({folder.resolve() for folder in folders if folder.is_dir()})


def named_toolchains(settings: Settings) -> list[Path]:
    folders = [(settings.root / Path(path).expanduser()).resolve() for path in settings.toolchains]
    if missing := [path for path in folders if not path.is_dir()]:
        raise UsageError(f"The `toolchains` setting names {missing[0]}, which is not a folder.")
    return folders


def installed_toolchains() -> dict[str, Path]:
    """Where the user's own Rust, Go and Node lie, if a version manager put them off the system's PATH."""
    found = {}
    for program, (question, landmark) in _TOOLCHAINS.items():
        if (path := shutil.which(program)) and os.path.dirname(path) not in SYSTEM_PATH.split(":"):
            offline = {**os.environ, "RUSTUP_AUTO_INSTALL": "0", "GOTOOLCHAIN": "local"}
            answer = on_host(path, *question, cwd="/", env=offline, timeout=60, check=False)
            root = Path(os.fsdecode(answer.stdout.data.strip()) or "/").resolve()
            if (root / landmark).exists() and root not in (Path.home(), Path.home() / ".local", Path("/usr")):
                found[program] = root
    return found


def parents(target: str) -> list[str]:
    """Left to itself, bubblewrap makes the folders above a mount for root alone."""
    return [word for folder in reversed(Path(target).parents[:-1]) for word in ("--dir", str(folder))]


def show(source: Path, target: str) -> list[str]:
    return [*parents(target), "--ro-bind", str(source), target]


def covering(folder: Path | str) -> list[str]:
    return ["--tmpfs", str(folder), "--remount-ro", str(folder)]


def covering_packages(layout: Layout) -> list[str]:
    folders = [folder for source in layout.shown.values() for folder in site_packages(source)]
    return [word for folder in folders for word in covering(folder)]


def network_files(layout: Layout) -> dict[str, Path]:
    """This machine's DNS settings and, for `setup`, the settings and certificates of its package indexes."""
    paths = ["/etc/resolv.conf"] if layout.has_network else []
    if layout.role == "setup":
        paths += ["/etc/pip.conf", "/etc/uv/uv.toml", *(os.environ.get(name, "") for name in CERTIFICATES)]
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
