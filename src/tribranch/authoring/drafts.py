"""First drafts of a mined task's prompt."""

import re
from typing import TYPE_CHECKING

from tribranch.authoring.history import Candidate
from tribranch.repo.git import git
from tribranch.repo.mirror import Mirror

if TYPE_CHECKING:
    from tribranch.agents.providers import Endpoint

_TRAILER = re.compile(
    r"(?im)^\s*(\w+(-\w+)+|fixes|closes|resolves|refs?|cc|link|bug|issue|pr): .*$|^\(cherry picked .*$"
)
_POINTER = re.compile(
    r"<?(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+>?|<?\b(?:https?://|www\.)\S+"
    r"|(?<!\w)\(?(?:(?i:fix(?:es)?|closes?|resolves?|see) )?#\d+\)?"
    r"|\b(?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])[0-9a-f]{7,64}\b"
)
_INSTRUCTIONS = """\
Write the bug report or feature request that this change answers, as a user of the code would have filed it.
Describe the behaviour seen and the behaviour wanted. State every public name, signature and message that the
tests rely on and that does not exist yet. Do not say how to make the change, quote no line of it, and do not
mention the tests or the commit. Reply with the report alone."""


def from_message(mirror: Mirror, candidate: Candidate) -> str:
    """The commit's message, less all that points at people or at the fix."""
    message = candidate.message
    if candidate.is_merge and message.startswith("Merge "):
        merged = f"{candidate.commit}^..{candidate.commit}"
        messages = git(mirror.path, "log", "--no-merges", "--reverse", "-10", "--format=%B", merged)
        message = message.partition("\n")[2].strip() or messages.decode(errors="replace")
    text = _POINTER.sub("", _TRAILER.sub("", message[:20_000].encode(errors="replace").decode()))
    lines = (re.sub(r"(?<=\S) +", " ", line).rstrip() for line in text.splitlines())
    return (re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip() or "Describe the problem here.") + "\n"


async def from_model(endpoint: "Endpoint", message: str, diff: str) -> str:
    from tribranch.agents.model import complete

    return await complete(
        endpoint, f"{_INSTRUCTIONS}\n\nThe commit message:\n{message}\nThe change:\n{diff[:60_000]}"
    )
