"""Telling a command that the machine made fail from one that would fail anywhere.

Installers have one exit code for both, so what they print decides.
"""

import re
from collections.abc import Callable

from tribranch.base.command import CommandResult
from tribranch.errors import SandboxError
from tribranch.languages import toolchains
from tribranch.languages.toolchain import OutageSigns
from tribranch.sandbox.base import Quotas
from tribranch.sandbox.strain import FULL_DISK, KILLED, KILLED_CHILD

_SIGNS = OutageSigns(
    before_status=("HTTP (?:Error )?", "returned error: "),
    refused=(
        r"\b40[137] (Unauthorized|Forbidden|Proxy)",
        "terminal prompts disabled",
        "Authentication failed",
        r"Permission denied \(publickey",
        "Host key verification failed",
    ),
    unreached=(
        r"\b(408 Request|429 Too|5\d\d (Internal|Bad Gateway|Service|Gateway))",
        "[Cc]onnection (refused|reset|aborted|closed|timed out)",
        "Network is unreachable",
        "No route to host",
        "Could(n't| not) (resolve|connect)",
        "Failed to connect",
        "failure (in name resolution|resolving)",
        "Name or service not known",
        "(operation|Read|Request) timed out",
        "Timeout was reached",
        "unable to access '",
        r"\b(ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH)\b",
    ),
)
"""The words of HTTP, git and the system. Each toolchain adds its own."""


def _any_of(kind: Callable[[OutageSigns], tuple[str, ...]]) -> str:
    return "|".join(kind(_SIGNS) + toolchains.gathered(lambda toolchain: kind(toolchain.outage_signs)))


_STATUS = f"({_any_of(lambda signs: signs.before_status)})"
_REFUSED = re.compile(rf"{_STATUS}40[137]\b|{_any_of(lambda signs: signs.refused)}", re.M)
_UNREACHED = re.compile(rf"{_STATUS}(408|429|5\d\d)\b|{_any_of(lambda signs: signs.unreached)}", re.M)
_REMEDIES = {
    FULL_DISK: "the disk is full. Make room on it",
    KILLED_CHILD: "one of its processes was killed",
    _REFUSED: "a package's source refused the login. Give the login with that index in its installer's settings",
    _UNREACHED: "a package's source is down, or cannot be reached from here",
}


class Outage(SandboxError):
    """The machine or its network failed. That says nothing of the task, so nothing may be concluded from it."""

    def __init__(self, what: str, cause: str, output: str = "") -> None:
        super().__init__(f"{what}, since {cause}. Nothing was decided, so run it again.\n{output}".rstrip())


def cause_of(done: CommandResult, quotas: Quotas) -> str | None:
    """How the machine made an installer fail, if it did."""
    if done.status == 0:
        return None
    if quotas.fault:
        return f"the machine failed: {quotas.fault.rstrip('.')}"
    if done.status is None:
        return "it timed out. `setup_timeout` sets the limit"
    if quotas.is_disk_full:
        return "it wrote more than `max_disk_mb` allows"
    if quotas.ran_out_of_memory():
        return "it took more than `max_memory_mb` allows"
    if done.status in KILLED:
        return "it was killed"
    if cause := toolchains.first(lambda toolchain: toolchain.outage(done.stdout)):
        return cause
    for sign, remedy in _REMEDIES.items():
        if sign.search(done.stdout):
            return remedy
    return None
