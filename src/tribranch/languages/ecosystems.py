"""Recipes for a runtime, proposed from what a commit declares. Only running one shows whether it is right."""

from tribranch.languages.ecosystem import Ecosystem
from tribranch.languages.go.recipes import Go
from tribranch.languages.javascript.recipes import Node
from tribranch.languages.python.recipes.search import Python
from tribranch.languages.rust.recipes import Cargo

ECOSYSTEMS: dict[str, type[Ecosystem]] = {"python": Python, "rust": Cargo, "go": Go, "javascript": Node}
"""By the language of a task's tests."""
