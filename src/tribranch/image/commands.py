"""Building goes through the `docker` command, which has BuildKit."""

import re
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence

from tribranch.base.text import printable
from tribranch.errors import SandboxError

_LONGEST = 6 * 3600
_ADVICE = {
    r"buildx component is missing|unknown flag: --(secret|progress)|requires BuildKit": (
        "Building needs BuildKit. Install Docker's buildx plugin (package docker-buildx or docker-buildx-plugin)."
    ),
    r"failed to resolve source metadata|pull access denied|failed to create LLB|failed to do request": (
        "The base image could not be pulled. Check its name and the network, run `docker login`, "
        "or name a local image with --build-arg BASE_IMAGE=NAME."
    ),
}


def docker(arguments: Sequence[str], what: str, variables: Mapping[str, str] | None = None) -> None:
    """Run a docker command, with its output streamed to stderr."""
    last: deque[str] = deque(maxlen=12)
    try:
        process = subprocess.Popen(
            ["docker", *arguments],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except FileNotFoundError:
        raise SandboxError(
            "The `docker` command is not installed. Install Docker's command-line client."
        ) from None
    deadline = threading.Timer(_LONGEST, process.kill)
    deadline.daemon = True
    deadline.start()
    with process:
        assert process.stdout
        for line in filter(None, map(str.rstrip, process.stdout)):
            print(printable(line), file=sys.stderr, flush=True)
            last.append(line)
    deadline.cancel()
    if process.returncode:
        known = (advice for pattern, advice in _ADVICE.items() if re.search(pattern, "\n".join(last)))
        raise SandboxError(f"Could not {what}. {next(known, last[-1][:300] if last else '')}")
