"""An image as a folder, with no daemon and no root: skopeo fetches it, and umoci unpacks it, once for each digest."""

import hashlib
import json
import os
import re
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.base.logs import log
from tribranch.base.output import write
from tribranch.base.text import tail
from tribranch.errors import SandboxError
from tribranch.sandbox.backends import engine
from tribranch.sandbox.backends.host import OWN_FILES
from tribranch.sandbox.base import AGENT_UID, image_variables
from tribranch.sandbox.pins import Pin, gone
from tribranch.settings import HOME

_FORMAT = 1
_SECONDS = 7200
_LOOPBACK = re.compile(r"docker://(localhost|127\.[\d.]+)(:\d+)?/")
_POLICIES = (Path("/etc/containers/policy.json"), Path("~/.config/containers/policy.json"))


@dataclass(frozen=True)
class Image:
    name: str
    source: str | None
    """As skopeo names it. None for one that Docker has."""
    pin: Pin

    @classmethod
    def find(cls, name: str, root: Path, pin: Pin | None = None) -> Self:
        """`name` is a path from `root`, or else what Docker or a registry calls the image. `pin` is what it meant."""
        if archive := as_archive(name, root):
            return cls(name, archive, pin or Pin(digest=_digest_of(archive)))
        if local := engine.local_image(pin.digest if pin else name):
            return cls(name, None, pin or engine.pin_of(local))
        remote = name.removeprefix("docker://")
        pin = pin or _in_registry(remote)
        return cls(name, f"docker://{pin.reference or remote}", pin)

    @property
    def digest(self) -> str:
        """Of its configuration, which is the same wherever the image came from."""
        return self.pin.digest.removeprefix("sha256:")

    def unpacked(self) -> Path:
        """A cache entry, with the files in `rootfs`, and those of the agent's HOME in `home`."""
        return cache.entry("roots", cache.key(_FORMAT, self.digest), self._unpack)

    @property
    def variables(self) -> dict[str, str]:
        return image_variables(self._configuration.get("Env"))

    @property
    def is_ours(self) -> bool:
        return engine.FOLDER_LABEL in (self._configuration.get("Labels") or {})

    @property
    def _configuration(self) -> dict[str, Any]:
        return dict(json.loads((self.unpacked() / "config.json").read_bytes()).get("config") or {})

    def _unpack(self, folder: Path) -> None:
        _require("umoci")
        log.info("Fetching and unpacking the image, once.", image=self.name)
        with cache.scratch() as scratch:
            source = self.source or f"docker-archive:{self._saved(scratch)}"
            layout = "oci:layout:image"
            # umoci 0.4 reads no layer that is compressed with zstd.
            gzip = ("--dest-compress-format=gzip", "--dest-compress-level=1")
            _skopeo("copy", "-q", *gzip, source=source, to=layout, cwd=scratch)
            if self.source and not self.pin.reference and _digest_of(self.source) != self.pin.digest:
                raise gone(self.name, self.pin)
            (folder / "config.json").write_bytes(_skopeo("inspect", "--config", source=layout, cwd=scratch))
            on_host(
                "umoci",
                "raw",
                "unpack",
                "--rootless",
                "--image=layout:image",
                folder / "rootfs",
                cwd=scratch,
                timeout=_SECONDS,
            )
        home = folder.resolve() / "rootfs" / HOME[1:]
        if home.is_dir() and home.resolve() == home and any(home.iterdir()):
            home.rename(folder / "home")
            on_host("chmod", "-R", "u+rwX", folder / "home")
            if os.geteuid() == 0:
                on_host("chown", "-hR", f"{AGENT_UID}:{AGENT_UID}", folder / "home")
        _drop_private(folder / "rootfs")
        _add_our_files(folder / "rootfs", self.name)

    def _saved(self, folder: Path) -> str:
        """Debian's skopeo speaks too old a protocol for today's Docker, so Docker writes the archive."""
        with (
            engine.talking(f"save the image {self.name!r}") as docker,
            (folder / "image.tar").open("wb") as file,
        ):
            file.writelines(docker.get_image(self.pin.digest))
        return "image.tar"


def as_archive(name: str, root: Path) -> str | None:
    """skopeo's name for an image that lies in a file or a folder."""
    kind, _, path = name.partition(":")
    if kind in ("docker-archive", "oci-archive", "oci"):
        return f"{kind}:{root / Path(path).expanduser()}"
    if not name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return None
    if not (file := root / Path(name).expanduser()).is_file():
        raise SandboxError(f"There is no image archive {file}.")
    is_dockers = on_host("tar", "-tf", file, "--occurrence", "manifest.json", check=False).exit_code == 0
    return f"{'docker' if is_dockers else 'oci'}-archive:{file}"


def _in_registry(name: str) -> Pin:
    """The manifest's digest names the image there, and still does after the tag has moved."""
    known = cache.folder("tags") / cache.key(f"docker://{name}")
    repository = re.sub(r"(:[^:/@]+)?(@.*)?$", "", name, count=1)
    try:
        reference = f"{repository}@{_sha256(_skopeo('inspect', '--raw', source=f'docker://{name}'))}"
        pin = Pin(digest=_digest_of(f"docker://{reference}"), reference=reference)
    except SandboxError as error:
        if not known.exists():
            raise
        log.warning("The registry does not answer, so the image that it last gave is used.", reason=error)
        digest, _, reference = known.read_text().partition(" ")
        return Pin(digest=f"sha256:{digest}", reference=reference or None)
    write(known, f"{pin.digest.removeprefix('sha256:')} {reference}".encode(), durable=False)
    return pin


def _digest_of(source: str) -> str:
    return _sha256(_skopeo("inspect", "--config", "--raw", source=source))


def _sha256(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _require(program: str) -> None:
    if not shutil.which(program):
        raise SandboxError(
            f"An image in the embedded sandbox needs {program}. Install it with `sudo apt-get install skopeo umoci`, "
            "or use --sandbox docker."
        )


def _skopeo(verb: str, *flags: str, source: str, to: str | None = None, cwd: Path | None = None) -> bytes:
    _require("skopeo")
    policy = [] if any(path.expanduser().exists() for path in _POLICIES) else ["--insecure-policy"]
    argv = ["skopeo", *policy, verb, *flags]
    if _LOOPBACK.match(source):
        argv.append("--src-tls-verify=false" if to else "--tls-verify=false")
    argv += [source, to] if to else [source]
    done = on_host(*argv, cwd=cwd, timeout=_SECONDS if to else 300, check=False)
    if done.exit_code:
        message = f"Cannot get the image {source.removeprefix('docker://')}: {tail(done.stderr, 1)}"
        if source.startswith("docker:"):
            message += " If it is private, run `docker login` or `skopeo login`."
        raise SandboxError(message)
    return done.stdout.data


def _drop_private(root: Path) -> None:
    """Without root, all files get one owner. So what an ordinary user could not read under Docker is removed."""
    root.chmod(0o755)
    folders = [root]
    while folders:
        for item in os.scandir(folders.pop()):
            mode = item.stat(follow_symlinks=False).st_mode
            path = Path(item.path)
            if not stat.S_ISDIR(mode):
                if not mode & stat.S_IROTH:
                    path.unlink()
            elif mode & stat.S_IXOTH:
                path.chmod(0o755)
                folders.append(path)
            else:
                cache.remove(path)


def _add_our_files(root: Path, name: str) -> None:
    """Write our files into the image's /etc. No link is followed, since it would lead to the host's own files."""
    etc = root / "etc"
    if etc.is_symlink() or not any(os.path.lexists(root / path) for path in ("bin/bash", "usr/bin/bash")):
        raise SandboxError(
            f"The image {name} has no /bin/bash, or no /etc. A sandbox needs bash and the GNU tools."
        )
    etc.mkdir(exist_ok=True)
    for file_name, ours in (OWN_FILES | {"resolv.conf": ""}).items():
        file = etc / file_name
        theirs = file.read_text(errors="replace") if file.is_file() and not file.is_symlink() else ""
        if file_name in ("passwd", "group") and theirs:
            mine = next(line for line in ours.splitlines() if f":{AGENT_UID}:" in line)
            ours = theirs if f":x:{AGENT_UID}:" in theirs else f"{theirs.rstrip()}\n{mine}\n"
        file.unlink(missing_ok=True)
        file.write_text(ours)
        file.chmod(0o644)
