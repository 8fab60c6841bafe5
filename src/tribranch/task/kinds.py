"""The kinds of task that Tribranch makes. A task that a person wrote may give any other word."""

from typing import Literal, get_args

MinedKind = Literal["fix", "feature", "span"]
InjectedKind = Literal["fault", "faults", "function"]
"""One fault, several faults together, or a function to write."""

INJECTED_KINDS: tuple[InjectedKind, ...] = get_args(InjectedKind)
BUG_KINDS: tuple[InjectedKind, ...] = ("fault", "faults")
"""The injected kinds whose prompt does not say where the work is."""
KINDS: tuple[str, ...] = (*get_args(MinedKind), "carved", *INJECTED_KINDS)
