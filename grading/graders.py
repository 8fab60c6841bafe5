"""The grader that runs a task's hidden tests."""

import warnings
from collections.abc import Sequence
from typing import Any

from tribranch import Suite, current_episode
from tribranch.errors import suggest

from .runner import GradingRunner
from .spec import Grader, ValidateMode

OPTIONS = Suite.model_fields.keys() - {"program"}


class AgentPatchGrader(Grader):
    """1 if every required test passes on the agent's work, else 0."""

    name = "AgentPatchGrader"
    DEFAULT_TEST_COMMAND = "python -m pytest {test_files}"

    @classmethod
    def compute_score(
        cls,
        test_files: Sequence[str] = (),
        problem_id: str | None = None,
        test_command: str | None = None,
        validate_mode: ValidateMode | None = None,
        runner: str | type[GradingRunner] | None = None,
        **options: Any,
    ) -> tuple[float, dict[str, Any]]:
        """`runner` names a report format, or is a GradingRunner of your own.

        The other options are `timeout`, `fail_to_pass`, `pass_to_pass`, `ignore_tests`, `protect`,
        `unprotect`, `twins` and `partial_credit`. Any further keyword is ignored, as existing task files expect.
        """
        problem_id = problem_id or current_episode().task_id
        if not problem_id:
            raise ValueError("There is no task to grade: call setup_task() before the prompt.")
        for name in options.keys() - OPTIONS:
            if hint := suggest(name, OPTIONS, closeness=0.8):
                warnings.warn(f"AgentPatchGrader ignores {name!r}.{hint}", stacklevel=3)
        known = {name: value for name, value in options.items() if name in OPTIONS and value is not None}
        if runner and not isinstance(runner, type):
            known["runner"] = runner
        kind = runner if isinstance(runner, type) else GradingRunner
        tests = kind(
            problem_id=problem_id,
            test_command=test_command or cls.DEFAULT_TEST_COMMAND,
            test_files=test_files,
        )
        score = tests.grade(**known)
        return (1.0 - score if validate_mode == "baseline_fail" else score), {}
