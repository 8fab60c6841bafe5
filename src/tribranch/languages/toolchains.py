"""What the toolchains of all languages say together. A runtime is a script, and may use any of them."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from tribranch.languages import LANGUAGES
from tribranch.languages.registries import Registries
from tribranch.languages.toolchain import Toolchain
from tribranch.repo.tree import Tree
from tribranch.task.runtime import Runtime

T = TypeVar("T")

TOOLCHAINS = tuple(language.toolchain for language in LANGUAGES)


def gathered(ask: Callable[[Toolchain], Iterable[T]]) -> tuple[T, ...]:
    """Every toolchain's answers, in the order of the table."""
    answers: list[T] = []
    for toolchain in TOOLCHAINS:
        answers += ask(toolchain)
    return tuple(answers)


def first(ask: Callable[[Toolchain], T | None]) -> T | None:
    return next(filter(None, map(ask, TOOLCHAINS)), None)


_FIRST_ON_PATH = {"rustc": 0, "go": 1, "node": 2}
"""Stored runs hold a digest of a sandbox's toolchains in this order. Any other follows them."""
LOCATORS = sorted(
    (toolchain.locator for toolchain in TOOLCHAINS if toolchain.locator),
    key=lambda locator: _FIRST_ON_PATH.get(locator.program, len(_FIRST_ON_PATH)),
)
TOOLS = {tool.name: tool for tool in gathered(lambda toolchain: toolchain.tools)}
KEPT = dict(gathered(lambda toolchain: toolchain.kept.items()))
CACHES = gathered(lambda toolchain: toolchain.caches)
_SETUP_INPUTS = ("*.lock", *gathered(lambda toolchain: toolchain.setup_inputs))
_SETUP_INPUT = re.compile("|".join(fnmatch.translate(f"*/{glob}") for glob in _SETUP_INPUTS))


def usual_setup_inputs(tree: Tree) -> list[str]:
    return [path for path in tree if _SETUP_INPUT.match(f"/{path}")]


def is_in_cache(path: str) -> bool:
    return any(f"{folder}/" in path for folder in CACHES)


def registries() -> Registries:
    """Those of this machine."""
    return Registries.of([toolchain.registry_settings() for toolchain in TOOLCHAINS])


def setup_command(runtime: Runtime) -> str | None:
    return runtime.setup or first(lambda toolchain: toolchain.default_setup(runtime))


def interpreter(runtime: Runtime) -> Path | None:
    return first(lambda toolchain: toolchain.interpreter(runtime))


def packages_to_hide(shown: Path) -> tuple[Path, ...]:
    return gathered(lambda toolchain: toolchain.packages_to_hide(shown))
