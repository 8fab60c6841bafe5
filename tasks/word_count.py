"""A task with weighted graders and a custom runner.

The runner calls the solution from another process, so nothing in the solution can touch the verdict. The solution
could still read the answers from the file of cases. Twins expose that: they are run with other answers in that file.
"""

import json
import subprocess
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from env import env, make_prompt, setup_task
from grading import AgentPatchGrader, Grade, GradingRunner, ValidateMode

DESCRIPTION = """\
wordcount.py prints how often each word of its input occurs. Improve it in two ways.

1. `count` treats "The", "the" and "the," as three words. A word is a run of letters and digits in any
   script, which may have apostrophes inside it ("don't"). Count words in lower case.
2. Add the option `--top N`, which prints only the N most frequent words. With or without it, print the most
   frequent word first, and words of equal count in alphabetical order. An N below 1 is a usage error,
   with exit status 2."""


class CommandLineRunner(GradingRunner):
    """Plays the cases of a hidden JSON file against the program. This runs in the test sandbox."""

    def run_tests(self) -> tuple[bool, dict[str, Any]]:
        wrong = []
        for case in json.loads(Path(self.working_dir, self.test_files[0]).read_text()):
            command = ["python", "wordcount.py", *case["arguments"]]
            done = subprocess.run(
                command, input=case["input"], cwd=self.working_dir, capture_output=True, text=True
            )
            if (done.returncode, done.stdout) != (case["status"], case["output"]):
                wrong.append(f"{command} gave {done.stdout!r} and status {done.returncode}")
        return not wrong, {"wrong": wrong}


@env.scenario("sample-word-count")
async def word_count(
    hints_enabled: bool = False, validate_mode: ValidateMode | None = None
) -> AsyncGenerator[str | Grade, str | None]:
    """Two improvements to a small program, each with its share of the reward."""
    setup_task("sample-word-count", "wordcount_baseline", "wordcount_test", "wordcount_golden", validate_mode)
    yield make_prompt(DESCRIPTION + ("\n\nHint: see `re.findall` and `argparse`." if hints_enabled else ""))

    words = AgentPatchGrader.grade(
        weight=0.6, test_files=["tests/test_count.py"], validate_mode=validate_mode
    )
    command_line = AgentPatchGrader.grade(
        weight=0.4,
        test_files=["tests/cases.json"],
        runner=CommandLineRunner,
        timeout=60,
        validate_mode=validate_mode,
    )
    yield Grade.from_subscores([words, command_line])
