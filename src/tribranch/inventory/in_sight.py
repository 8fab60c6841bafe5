"""The fail-to-pass tests that a solver can read, since the baseline has them."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from tribranch import languages
from tribranch.repo.mirror import Mirror
from tribranch.task.test_id import TestId


def tests_in_sight(
    mirror: Mirror, baseline: str, files: Sequence[str], tests: Iterable[str]
) -> dict[str, str]:
    """Their text, by file. A test is known by its function's name, and by its file's."""
    ids = [TestId(test.partition("[")[0]) for test in tests]
    found = {}
    for path in files:
        names = {test.name for test in ids if PurePosixPath(path).stem in test.container}
        source = languages.parse(path, mirror.content(baseline, path) if names else b"")
        rows = source.text.split("\n")
        places = [one.lines for one in source.definitions() if one.name.rpartition(".")[2] in names]
        if texts := [textwrap.dedent("\n".join(rows[at.start - 1 : at.stop - 1])) for at in places]:
            found[path] = "\n\n".join(texts)
    return found
