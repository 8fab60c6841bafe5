"""Recipes for a runtime, proposed from what a commit declares. Only running one shows whether it is right."""

from tribranch.runtime.recipes.base import Ecosystem
from tribranch.runtime.recipes.cargo import Cargo
from tribranch.runtime.recipes.go import Go
from tribranch.runtime.recipes.node import Node
from tribranch.runtime.recipes.python.search import Python

ECOSYSTEMS: dict[str, type[Ecosystem]] = {"python": Python, "rust": Cargo, "go": Go, "node": Node}
"""By the language of a task's tests."""
