"""The pieces of a prompt's Markdown. An empty piece is left out."""

import re
from collections.abc import Sequence


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall(r"`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def listed(heading: str, items: Sequence[str]) -> str:
    return section(heading, ["\n".join(f"- {item}" for item in items)] if items else [])


def section(heading: str, parts: Sequence[str]) -> str:
    return "\n\n".join([heading, *parts]) if parts else ""


def joined(*parts: str) -> str:
    return ("\n\n".join(filter(None, parts)) + "\n").encode(errors="replace").decode()
