"""The conversation of `add-task`. The repository is reset only after the task is safely written."""

import os
from dataclasses import dataclass
from pathlib import Path

from tribranch.base.logs import log
from tribranch.base.text import read_bytes, read_text
from tribranch.cli.app import run_async
from tribranch.cli.display import say
from tribranch.cli.prompts import ask, confirm, paste
from tribranch.datasets import add
from tribranch.datasets.layout import Dataset
from tribranch.errors import UsageError
from tribranch.repo.working_copy import Capture, head


class Declined(Exception):
    """The user chose to stop."""


@dataclass
class Wizard:
    dataset: Dataset
    interactive: bool
    files: list[Path]
    """Those that were named as inputs. They are no part of a captured diff."""

    def problem(self, file: Path | None, inline: str | None) -> str:
        text = read_text(file) if file else self._inline(inline, "problem statement", "--problem-file")
        return text.replace("\r\n", "\n")

    def content(self, file: Path | None, inline: str | None, what: str, flag: str) -> bytes:
        return read_bytes(file) if file else os.fsencode(self._inline(inline, what, flag))

    def _inline(self, text: str | None, what: str, flag: str) -> str:
        if text is None and not self.interactive:
            raise UsageError(f"Give the {what}, with {flag}.")
        return paste(what) if text is None else text

    def capture(self) -> tuple[Capture, bool]:
        """The author's changes, and whether to undo them afterwards."""
        repository = self.dataset.repository
        found = Capture(repository, self.files)
        if found.patch and not confirm("The repository has changes. Use them?", default=True):
            if not confirm("Discard them and start afresh?", default=False):
                raise Declined
            found.reset()
            found = Capture(repository, self.files)
        if not found.patch:
            say(f"Make the fix in {repository}.")
            while ask("Type 'done' when it is made").lower() != "done":
                pass
            found = Capture(repository, self.files)
        if not found.patch:
            raise UsageError(f"Nothing has changed in {repository}.")
        say("\n".join(line[:200] for line in found.patch.decode(errors="replace").split("\n", 20)[:20]))
        if not confirm("Use this diff?", default=True):
            raise Declined
        return found, confirm("Reset the repository once the task is written?", default=True)


def add_task(
    wizard: Wizard,
    *,
    task_id: str | None,
    problem: tuple[Path | None, str | None],
    patch: tuple[Path | None, str | None],
    tests: tuple[Path | None, str | None],
    lists: tuple[str | None, str | None],
    base_commit: str | None,
    repo_name: str | None,
    user: str,
    capture: bool,
    sandbox: str | None,
) -> None:
    """Each input is a file, or else inline text."""
    dataset = wizard.dataset
    if capture and patch[0]:
        log.warning("A patch file was given, so no diff is captured.")
        capture = False
    for file in wizard.files:
        read_bytes(file)
    if task_id is None and (capture or wizard.interactive):
        task_id = ask("Task id", add.next_id(dataset))
    task_id = task_id or add.next_id(dataset)
    add.check_id(dataset, task_id)
    statement = wizard.problem(*problem)
    diff = b"" if capture else wizard.content(*patch, "patch", "--patch-file or --capture-diff")
    test_code = wizard.content(*tests, "tests", "--tests-file")
    add.check_tests(test_code)
    captured, reset = wizard.capture() if capture else (None, False)
    fail_to_pass, pass_to_pass = lists
    if wizard.interactive and fail_to_pass is None:
        fail_to_pass = ask("Fail-to-pass tests, with commas between (Enter finds them by running)")
    draft = add.Draft(
        task_id=task_id,
        repo_name=repo_name or dataset.repository.name,
        user=user,
        base_commit=base_commit if base_commit and not captured else head(dataset.repository),
        problem=statement,
        patch=captured.patch if captured else diff,
        tests=test_code,
        fail_to_pass=add.split_names(fail_to_pass),
        pass_to_pass=add.split_names(pass_to_pass),
    )
    log.info("Running the tests before and after the patch.")
    instance = run_async(add.measure(dataset, draft, sandbox))
    say(
        f"FAIL_TO_PASS: {list(instance.fail_to_pass or ())}\nPASS_TO_PASS: {list(instance.pass_to_pass or ())}"
    )
    if wizard.interactive and not confirm(f"Write {task_id}?", default=True):
        raise Declined
    add.save(dataset, instance, user)
    say(f"Wrote {instance.folder}.")
    if captured and reset:
        if Capture(dataset.repository, wizard.files).patch == captured.patch:
            captured.reset()
        else:
            log.warning("The repository changed while the tests ran, so it was not reset.")
