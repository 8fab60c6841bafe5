"""Grades, and the base class of graders."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

ValidateMode = Literal["baseline_fail", "golden_pass"]
Score = float | tuple[float, dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class SubGrade:
    name: str
    score: float
    weight: float
    parameters: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise ValueError(f"A sub-grade's name must be a Python identifier, not {self.name!r}.")


@dataclass(frozen=True, kw_only=True)
class Grade:
    subscores: dict[str, float]
    weights: dict[str, float]
    metadata: dict[str, Any] | None = None

    @property
    def score(self) -> float:
        """The weighted sum, from 0 to 1."""
        total = math.fsum(self.weights.values())
        if self.subscores.keys() != self.weights.keys():
            raise AssertionError("Subscores and weights must have the same names.")
        if not math.isclose(total, 1, abs_tol=1e-5):
            raise AssertionError(f"The weights must add up to 1, not {total:g}.")
        if not all(0 <= score <= 1 for score in self.subscores.values()):
            raise AssertionError(f"Every score must be from 0 to 1: {self.subscores}")
        # Dividing by the total makes full marks exactly 1, however the weights round.
        earned = math.fsum(score * self.weights[name] for name, score in self.subscores.items()) / total
        return min(max(earned, 0.0), 1.0)

    @staticmethod
    def from_subscores(subscores: Sequence[SubGrade]) -> "Grade":
        """Names that repeat are numbered: `name-1`, `name-2`."""
        totals = Counter(part.name for part in subscores)
        seen = Counter[str]()
        parts = {}
        for part in subscores:
            seen[part.name] += 1
            parts[part.name if totals[part.name] == 1 else f"{part.name}-{seen[part.name]}"] = part
        return Grade(
            subscores={name: part.score for name, part in parts.items()},
            weights={name: part.weight for name, part in parts.items()},
            metadata={name: part.metadata for name, part in parts.items() if part.metadata},
        )


class Grader:
    """Subclass this, and define `compute_score`. It runs on the host: see `current_episode().run`."""

    name = "BaseGrader"

    @classmethod
    def compute_score(cls, *args: Any, **kwargs: Any) -> Score:
        """A score from 0 to 1, alone or with metadata."""
        raise NotImplementedError(f"{cls.__name__} must define compute_score().")

    @classmethod
    def grade(cls, weight: float, **kwargs: Any) -> SubGrade:
        result = cls.compute_score(**kwargs)
        score, metadata = result if isinstance(result, tuple) else (result, {})
        return SubGrade(
            name=cls.name, score=float(score), weight=weight, parameters=kwargs, metadata=metadata
        )

    @classmethod
    def any(cls, weight: float, subgrades: Sequence[SubGrade]) -> SubGrade:
        """The best of several."""
        return cls._combine("any", max, weight, subgrades)

    @classmethod
    def all(cls, weight: float, subgrades: Sequence[SubGrade]) -> SubGrade:
        """The worst of several."""
        return cls._combine("all", min, weight, subgrades)

    @classmethod
    def _combine(
        cls, word: str, pick: Callable[[list[float]], float], weight: float, subgrades: Sequence[SubGrade]
    ) -> SubGrade:
        if not subgrades:
            raise ValueError(f"{cls.__name__}.{word}() needs at least one sub-grade.")
        parts = Grade.from_subscores(subgrades)
        metadata = {"subgrades": list(parts.subscores), "subgrade_metadata": parts.metadata}
        score = pick([part.score for part in subgrades])
        return SubGrade(name=f"{cls.name}_{word}", score=score, weight=weight, metadata=metadata)
