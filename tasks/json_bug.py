"""The smallest task: three branches, a prompt and one hidden test file."""

from collections.abc import AsyncGenerator

from env import env, make_prompt, setup_task
from grading import AgentPatchGrader, Grade, ValidateMode

DESCRIPTION = """\
Clients of server.py cannot parse its answers. It announces `application/json`, but `json.loads` fails on
the body of every response, errors included. Make every response valid JSON, with the same content."""


@env.scenario("sample-json-bug")
async def json_bug(
    hints_enabled: bool = False, validate_mode: ValidateMode | None = None
) -> AsyncGenerator[str | float, str | None]:
    """A server answers with Python reprs instead of JSON."""
    setup_task(
        task_id="sample-json-bug",
        base="server_fix_baseline",
        test="server_fix_test",
        golden="server_fix_golden",
        validate_mode=validate_mode,
    )
    yield make_prompt(DESCRIPTION + ("\n\nHint: see how `reply` builds the body." if hints_enabled else ""))

    tests = AgentPatchGrader.grade(weight=1.0, test_files=["test_server.py"], validate_mode=validate_mode)
    yield Grade.from_subscores([tests]).score
