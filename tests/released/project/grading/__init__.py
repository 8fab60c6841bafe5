"""The scoring layer: graders give sub-grades, and a Grade weighs them."""

from .graders import AgentPatchGrader
from .runner import GradingRunner
from .spec import Grade, Grader, SubGrade, ValidateMode

__all__ = ["AgentPatchGrader", "Grade", "Grader", "GradingRunner", "SubGrade", "ValidateMode"]
