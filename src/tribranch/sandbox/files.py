"""Files as the sandbox's user sees them. Paths and links resolve inside, never on the host."""

import errno
import os
from shlex import quote

from tribranch.sandbox.base import SYSTEM_PATH, Sandbox
from tribranch.sandbox.process import escape
from tribranch.sandbox.shell import Shell

MAX_BYTES = 16 << 20
_TIMEOUT = 60
_PLAIN = f"[[ $PATH == {SYSTEM_PATH} ]] || PATH={SYSTEM_PATH} LC_ALL=C"
# A builtin reads a small file with no NUL, which spares a fork.
_READ = f"""
[[ -e $1 ]] || return {errno.ENOENT}; [[ -d $1 ]] && return {errno.EISDIR}; [[ -f $1 ]] || return {errno.EINVAL}
{{ IFS= read -rd '' -n 65536 text; (($? == 1)); }} <"$1" && {{ printf %s "$text"; return; }}
head -c {MAX_BYTES + 1} -- "$1\""""


class Files:
    """Uses a shell of its own, which the agent's variables and functions do not touch.

    A refusal is an OSError, as from `open`.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self._shell = Shell(sandbox)

    def close(self) -> None:
        self._shell.close()

    def read(self, path: str) -> bytes:
        data = self._call(path, _READ)
        if len(data) > MAX_BYTES:
            raise OSError(errno.EFBIG, f"File is over {MAX_BYTES >> 20} MB", path)
        return data

    def write(self, path: str, data: bytes, *, new: bool = False) -> None:
        """Write in place, which keeps the mode and any links. With `new`, refuse a path that exists."""
        if len(data) > MAX_BYTES:
            raise OSError(errno.EFBIG, f"Text is over {MAX_BYTES >> 20} MB", path)
        refuse = f"[[ -e $1 || -L $1 ]] && return {errno.EEXIST}; " if new else ""
        self._call(
            path,
            f"{refuse}[[ -e $1 && ! -f $1 ]] && return {errno.EINVAL}; "
            f'[[ -d ${{1%/*}}/ ]] || mkdir -p -- "${{1%/*}}" && printf %b {quote(escape(data))} >"$1"',
        )

    def delete(self, path: str) -> None:
        self._call(path, 'rm -f -- "$1"')

    def list(self, path: str, depth: int) -> list[str]:
        """What lies in a folder, hidden entries aside. A folder's name ends in a slash."""
        found = r"-name '.*' -prune -o -type d -printf '%P/\0' -o -printf '%P\0'"
        listing = self._call(path, f'find -H "$1" -mindepth 1 -maxdepth {depth} {found} 2>/dev/null; :')
        return sorted(listing.decode(errors="replace").split("\0")[:-1])

    def _call(self, path: str, body: str) -> bytes:
        if "\0" in path or not path.startswith("/"):
            raise OSError(errno.EINVAL, "Not an absolute path", path)
        script = f"{_PLAIN}; f() {{ {body}; }}; f {quote(path)}"
        reply = self._shell.run(script, _TIMEOUT, MAX_BYTES + 2)
        if reply.status == 0:
            return reply.output.data
        if reply.status == errno.EINVAL:
            raise OSError(errno.EINVAL, "Not a regular file", path)
        if reply.status in (errno.ENOENT, errno.EISDIR, errno.EEXIST):
            raise OSError(reply.status, os.strerror(reply.status), path)
        reason = reply.output.strip().rpartition(": ")[2]
        raise OSError(errno.EIO, reason[-200:] or "The operation was cut short", path)
