"""What can be said of a task from its trees alone: how old and how large it is, and what it is about."""

import datetime
from collections import Counter

from tribranch import languages
from tribranch.base.record import Record
from tribranch.base.text import printable
from tribranch.languages.fix import FixedFile, changed_product
from tribranch.repo.log import day_of
from tribranch.repo.mirror import Mirror
from tribranch.task.task import Trees
from tribranch.verify.protection.split import Split


class Facts(Record):
    kind: str | None = None
    """If Tribranch made it, one of `task.kinds`."""
    date: datetime.date | None = None
    """That of golden's commit."""
    size: int | None = None
    """The lines of code that golden adds or removes."""
    touches: tuple[str, ...] = ()
    """The functions that golden changes, as `path::name`. Tasks that share one are related."""

    @property
    def main_language(self) -> str | None:
        """That of most of what golden changes."""
        paths = (place.partition("::")[0] for place in self.touches)
        counts = Counter(languages.of(path).name for path in paths if languages.is_code(path))
        return counts.most_common(1)[0][0] if counts else None


def source_changes(mirror: Mirror, trees: Trees) -> list[FixedFile]:
    is_test = Split(mirror, mirror.whole(trees.test)).is_test
    return changed_product(mirror, trees, lambda path: not is_test(path))


def size_of(fix: list[FixedFile]) -> tuple[int, int]:
    """How many lines of code are added, and how many removed. A line that only moves is neither."""
    before = Counter[str]()
    after = Counter[str]()
    for fixed in fix:
        before.update(fixed.before.lines_of_code.values())
        after.update(fixed.after.lines_of_code.values())
    return (after - before).total(), (before - after).total()


def facts_of(mirror: Mirror, trees: Trees, fix: list[FixedFile]) -> Facts:
    places = [(fixed.path, fixed.place_of(hunk)) for fixed in fix for hunk in fixed.hunks]
    # Nearly every change adds an import, so the top of a file relates tasks only if it is all that they change.
    functions = [f"{path}::{name}" for path, name in places if name]
    touched = functions or [path for path, _ in places]
    date = day_of(mirror, mirror.original(trees.golden))
    return Facts(date=date, size=sum(size_of(fix)), touches=tuple(dict.fromkeys(map(printable, touched))))
