"""A task across several files, with hints. The prompt states every name and rule that the tests rely on."""

from collections.abc import AsyncGenerator

from env import env, make_prompt, setup_task
from grading import AgentPatchGrader, Grade, ValidateMode

DESCRIPTION = """\
The ledger can split a bill between people, and it has two problems.

1. Splitting loses money: 100 cents between three people books 99. Shares must add up to the bill and
   differ by at most one cent, with the larger shares going to the people listed first.
2. There are no refunds. Add a method `refund` to `Ledger` that takes a bill's id and reverses that bill
   exactly. An unknown id is a KeyError, and a second refund of one bill is a ValueError. In the statement,
   a refunded bill stays listed, with ` (refunded)` at the end of its line."""

HINTS = """

Hints:
- ledger/money.py throws away the remainder of a division.
- Balances are derived from the list of bills, so a refund needs no entry of its own."""


@env.scenario("sample-refunds")
async def refunds(
    hints_enabled: bool = False, validate_mode: ValidateMode | None = None
) -> AsyncGenerator[str | Grade, str | None]:
    """Mend a rounding bug and add refunds, across three modules."""
    setup_task("sample-refunds", "refunds_baseline", "refunds_test", "refunds_golden", validate_mode)
    yield make_prompt(DESCRIPTION + (HINTS if hints_enabled else ""))

    tests = AgentPatchGrader.grade(weight=1.0, test_files=["tests"], validate_mode=validate_mode)
    yield Grade.from_subscores([tests])
