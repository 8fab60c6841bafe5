"""One persistent bash that no input can wedge.

A command is data: it is read by length and given to `eval`, with no standard input. A marker that
the command cannot know ends its output. Whenever bash itself ends (`exit`, `set -e`, a timeout), it
saves its state, and a keeper starts another on the same pipes, so background jobs carry on.
"""

import os
import re
import secrets
import shlex
import threading
from collections.abc import Callable

from tribranch.base.command import CommandResult, Exit
from tribranch.errors import SandboxError
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.process import Output, Process, Stream, escape

# Output travels on descriptor 19. The keeper's own stderr carries the status of each bash that ends.
_KEEPER = r"""
exec 3>&2 19>&1 >/dev/null 2>&1
while :; do
  while IFS= read -r line || exit; [[ $line != "$1" ]]; do :; done
  (exec -a bash "$BASH" --noprofile --norc -c "$2" bash 3>&-)
  echo $? >&3
done
"""

# A request is a length of 9 digits, the escaped command, and a marker of 12 characters. Reading by
# length takes one system call, where bash reads a line from a pipe a byte at a time. The newest
# process id is in /proc/loadavg, but gVisor gives 0 there, so a fork must tell.
_LOOP = r"""
__tb_next() {
  builtin local __tb_status=$? __tb_word __tb_pid
  if [[ ${__tb_command+ran} ]]; then
    builtin read -rN 12 __tb_word && IFS=' ' builtin read -r _ _ _ _ __tb_pid </proc/loadavg &&
    { ((__tb_pid)) || __tb_pid=$(builtin echo "$BASHPID"); } &&
    builtin printf '\0%s %s %s %s %s\0' "$__tb_word" "$__tb_status" "$$" "$__tb_pid" "${PWD-}" >&19 || return
  fi
  builtin read -rN 9 __tb_word && builtin read -rN "$__tb_word" __tb_word &&
  builtin printf -v __tb_command %b "$__tb_word" && builtin export -n __tb_command
}
__tb_save() {
  set +eu -B; shopt -p; umask -p; printf 'cd -- %q\n' "$PWD"
  eval set -- '"${!'{{A..Z},{a..z},_}'@}"'
  for __tb_name; do
    case $__tb_name in
      BASH*|EPOCH*|*RANDOM|_|__tb_*|UID|EUID|PPID|PWD|SHELLOPTS|SHLVL|SECONDS|LINENO) ;;
      FUNCNAME|GROUPS|DIRSTACK|PIPESTATUS|HISTCMD) ;;
      *) declare -p "$__tb_name" ;;
    esac
  done
  declare -f; alias -p
}
readonly -f __tb_next __tb_save; __tb_tmp=${TMPDIR:-/tmp}
while __tb_next; do builtin eval -- "$__tb_command" </dev/null >&19 2>&1 19>&-; done
"""

# Ends the processes that are newer than `first`, except the children of older background jobs.
# Process ids grow and wrap, hence the arithmetic modulo 2**32.
_END_COMMAND = r"""
for ((pass = 0; pass < 20; pass++)); do
  read -r _ _ _ _ last </proc/loadavg; ((last)) || last=$(echo "$BASHPID"); parents=(); doomed=()
  for file in /proc/[0-9]*/stat; do
    stat=; read -rd '' stat <"$file"; set -- ${stat##*) }
    [[ $stat && $1 != Z ]] && parents[${stat%% *}]=$2
  done
  for pid in "${!parents[@]}"; do
    up=$pid
    while ((up > 1 && (up - first - 1 & 0xffffffff) < (last - first & 0xffffffff))); do up=${parents[up]:-1}; done
    ((up != pid && pid != $$ && (up <= 1 || up == shell))) && kill -KILL "$pid" && doomed+=("$pid")
  done
  ((${#doomed[@]})) || break
done
"""

_TRAILER = re.compile(rb"(\d+) (\d+) (\d+) ([^\0]*)\0")
_GRACE = 1.0
_STARTUP = 10.0


class Shell:
    """Serves one caller at a time."""

    def __init__(self, sandbox: Sandbox, after_emptying: Callable[[], None] = lambda: None) -> None:
        """`after_emptying` is told when the shell has ended every process of the sandbox."""
        self._sandbox = sandbox
        self._after_emptying = after_emptying
        self._keeper: Process | None = None
        self._token = secrets.token_hex(8)
        self._folder = sandbox.layout.workdir
        self._ready = False
        self._ended: int | None = None
        self._pid = 0
        self._newest_pid = 0

    def run(
        self, command: str, timeout: float, limit: int, cancel: threading.Event | None = None
    ) -> CommandResult:
        """Run a command, keeping up to `limit` bytes of what it prints on either stream."""
        output = Output(limit)
        self._wake(output)
        status = self._exchange(command, output, timeout, cancel)
        if status is None:
            status = self._ended
            if status is None:
                self._interrupt(output)
            self._ready = False
            self._wake(output)
        return CommandResult(Exit.TIMED_OUT if status is None else status, output.printed())

    def restart(self) -> None:
        """Forget all state, and end every process of the sandbox."""
        self._empty()
        self._token = secrets.token_hex(8)
        self._folder = self._sandbox.layout.workdir

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
        self._keeper = None
        self._ready = False

    def _empty(self) -> None:
        self._sandbox.end_processes()
        self.close()
        self._after_emptying()

    def _wake(self, output: Output) -> None:
        """Make sure that a bash is waiting for a command. A new one gets the last one's state, if that loads."""
        if self._ready:
            self._listen(None, output, 0)
            if self._ended is None:
                return
        if self._start(output, restore=True):
            return
        self._empty()
        if not self._start(output, restore=False):
            raise SandboxError("bash does not start in the sandbox.")

    def _start(self, output: Output, *, restore: bool) -> bool:
        if self._keeper and self._keeper.status is not None:
            self._sandbox.control(":")
            self.close()
        self._keeper = self._keeper or self._sandbox.spawn(
            ["/bin/bash", "-c", _KEEPER, "keeper", self._token, _LOOP]
        )
        state = f'"$__tb_tmp/.shell-{self._token}"'
        lines = [
            f"cd -- {shlex.quote(self._folder)}",
            f"[[ -f {state} ]] && . {state} </dev/null && : >{state}" if restore else "",
            f"trap '__tb_save >|{state}' EXIT",
        ]
        self._ended = None
        self._keeper.send(f"\n{self._token}\n".encode())
        quietly = "{\n" + "\n".join(lines) + "\n} >/dev/null 2>&1"
        self._ready = self._exchange(quietly, output, _STARTUP) is not None
        return self._ready

    def _interrupt(self, output: Output) -> None:
        """End the running command: first bash, which saves its state, then all that it started."""
        sweep = f"first={self._newest_pid} shell={self._pid}{_END_COMMAND}"
        for signal in ("TERM", "KILL"):
            self._sandbox.control(f"kill -{signal} {self._pid}; kill -CONT {self._pid}; {sweep}")
            self._listen(None, output, _GRACE)
            if self._ended is not None:
                self._sandbox.control(sweep)
                return
        self.close()

    def _exchange(
        self, command: str, output: Output, timeout: float, cancel: threading.Event | None = None
    ) -> int | None:
        assert self._keeper
        marker = secrets.token_hex(6)
        payload = escape(command.encode(errors="surrogateescape")) or " "
        self._keeper.send(f"{len(payload):9}{payload}{marker}".encode())
        return self._listen(f"\0{marker} ".encode(), output, timeout, cancel)

    def _listen(
        self, marker: bytes | None, output: Output, timeout: float, cancel: threading.Event | None = None
    ) -> int | None:
        """Collect output until the marker, and return its status. None if bash or the time ends first."""
        assert self._keeper
        held = b""
        for stream, chunk in self._keeper.read(timeout, cancel):
            if stream is Stream.STDERR:
                self._ended = int(chunk) if chunk.strip().isdigit() else 1
                break
            held += chunk
            # Only a NUL can begin the marker, and looking for one byte is much the faster search.
            if marker is None or b"\0" not in held:
                output.write(held)
                held = b""
            elif (start := held.find(marker)) < 0:
                output.write(held[: -len(marker)])
                held = held[-len(marker) :]
            elif trailer := _TRAILER.match(held, start + len(marker)):
                output.write(held[:start] + held[trailer.end() :])
                status, pid, newest, folder = trailer.groups()
                self._pid = int(pid)
                self._newest_pid = int(newest)
                self._folder = os.fsdecode(folder)
                return int(status)
        output.write(held)
        if self._ended is None:
            self._ended = self._keeper.status
        return None
