"""The part of a project's Dockerfile that installs its toolchain, for images that other services build."""

import re
from pathlib import Path

from tribranch.base.package import TEMPLATE
from tribranch.base.text import read_text
from tribranch.errors import UsageError

DOCKERFILE = "Dockerfile.hud"
_PRIVATE_PART = "RUN mkdir -m 700 /srv/tribranch"


def toolchain(root: Path, base_image: str | None = None) -> str:
    """A project's Dockerfile up to where it adds Tribranch, or a dataset's without the steps that need its files."""
    if (root / DOCKERFILE).exists() or not (root / "Dockerfile").exists():
        source = root / DOCKERFILE if (root / DOCKERFILE).exists() else TEMPLATE / DOCKERFILE
        head, found, _ = read_text(source).partition(_PRIVATE_PART)
        if not found:
            raise UsageError(f"{source} has lost the line `{_PRIVATE_PART}`, which ends its toolchain.")
        return re.sub(
            r"(?m)^(ARG BASE_IMAGE=).*", lambda line: line[1] + base_image if base_image else line[0], head
        )
    own = re.split(r"(?im)^\s*(?:COPY|ADD)\s+\./?\s", read_text(root / "Dockerfile"))[0]
    steps = [
        step for step in re.split(r"(?<!\\)\n", own.replace("\r\n", "\n")) if "requirements.txt" not in step
    ]
    if base_image:
        steps = [f"FROM {base_image}" if step.upper().startswith("FROM ") else step for step in steps]
    steps.append("RUN python3 -c 'import ensurepip' || (apt-get update && apt-get install -y python3-venv)")
    return "\n".join(steps) + "\n"
