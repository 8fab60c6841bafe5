"""What authors wrote in their commits."""

from tribranch.repo.git import git
from tribranch.repo.mirror import Mirror

_MOST_MERGED = 10


def message_of(mirror: Mirror, commit: str) -> str:
    """A merge with git's own subject speaks through its body, or else through the commits that it merges."""
    told = git(mirror.path, "log", "-1", "--format=%P%n%B", commit).decode(errors="replace")
    parents, _, message = told.partition("\n")
    if " " not in parents or not message.startswith("Merge "):
        return message
    if body := message.partition("\n")[2].strip():
        return body
    options = ("--no-merges", "--reverse", f"-{_MOST_MERGED}", "--format=%B")
    return git(mirror.path, "log", *options, f"{commit}^..{commit}").decode(errors="replace")
