"""The base of `grading.GradingRunner`, for tasks whose tests are more than one command."""

import shlex
import subprocess
from collections.abc import Sequence
from typing import Any

from tribranch.episode.bundle import bundle
from tribranch.episode.episode import current_episode
from tribranch.repo import patches
from tribranch.task.suite import DEFAULT_COMMAND, Suite
from tribranch.verify.verdict import reward


class BaseRunner:
    """The base of `grading.GradingRunner`. Override `run_tests` where a task's tests are more than one command."""

    def __init__(
        self,
        problem_id: str,
        test_command: str = "",
        test_files: Sequence[str] | None = None,
        patches_dir: str = "/home/root/patches",
        repo_path: str | None = None,
    ) -> None:
        """`patches_dir` and `repo_path` are accepted for existing task files. No patch is written."""
        self.problem_id = problem_id
        self.patches_dir = patches_dir
        self.test_command = test_command or DEFAULT_COMMAND
        self.test_files = [test_files] if isinstance(test_files, str) else list(test_files or ())
        self.working_dir = current_episode().settings.workdir
        self.repo_path = repo_path or self.working_dir

    @property
    def test_patch(self) -> str:
        """The hidden tests, as a diff from the baseline."""
        episode = current_episode()
        trees = episode.task()
        mirror = episode.workspaces.mirror
        hidden = mirror.changes(trees.baseline, trees.test)
        return patches.diff(mirror, trees.baseline, hidden).decode(errors="replace")

    def grade(self, **options: Any) -> float:
        """1.0 if the submission passes, else 0.0 or its partial credit. The options are those of `Suite`."""
        episode = current_episode()
        overridden = type(self).run_tests is not BaseRunner.run_tests
        with episode.scenario.own_code():
            program = bundle(self, BaseRunner, episode.settings.root) if overridden else None
        suite = Suite(
            test_files=tuple(self.test_files), test_command=self.test_command, program=program, **options
        )
        return reward([episode.run_tests(suite)])

    def run_tests(self) -> tuple[bool, dict[str, Any]]:
        """Override this. It then runs in the test sandbox, with the tree to test in `working_dir`."""
        command = self.test_command.replace("{test_files}", shlex.join(self.test_files))
        done = subprocess.run(
            ["bash", "-c", command], cwd=self.working_dir, capture_output=True, errors="replace"
        )
        return done.returncode == 0, {
            "exit_code": done.returncode,
            "stdout": done.stdout,
            "stderr": done.stderr,
        }
