"""Which commits of a span each failing test belongs to: those that wrote or changed it."""

from collections import defaultdict

from tribranch import languages
from tribranch.authoring.evidence import Evidence
from tribranch.repo.log import LoggedCommit, logged_commits
from tribranch.repo.patches import added_lines


def changes(evidence: Evidence, baseline: str, last: str) -> list[tuple[list[str], set[str]]]:
    """Oldest first, some commits and the families that test them. A commit that no failing test belongs to is left out.

    A test goes under the last commit that changed it. Those of no commit that changes the product come last.
    """
    history = logged_commits(evidence.mirror, ["--first-parent", f"{baseline}..{last}"])[::-1]
    product = {fixed.path for fixed in evidence.fix}
    touched = {one.hash: _tests_changed(evidence, one) for one in history if product & one.files.keys()}
    tested: set[str] = set()
    families = defaultdict(set)
    for test in evidence.failing:
        place = test.written and (test.written.path, test.written.name)
        own = [commit for commit, places in touched.items() if place in places]
        tested.update(own)
        families[own[-1] if own else ""].add(test.family)
    found = []
    waiting = []
    for commit in filter(tested.__contains__, touched):
        waiting.append(commit)
        if commit in families:
            found.append((waiting, families[commit]))
            waiting = []
    return [*found, ([], families[""])] if "" in families else found


def _tests_changed(evidence: Evidence, commit: LoggedCommit) -> set[tuple[str, str | None]]:
    mirror = evidence.mirror
    found = set()
    for path in commit.files.keys() & {test.written.path for test in evidence.failing if test.written}:
        new = added_lines(mirror, commit.parents[0], commit.hash, path)
        tests = languages.parse(path, mirror.content(commit.hash, path)).tests(evidence.written)
        found |= {(path, test.name) for test in tests if not new.isdisjoint(test.lines)}
    return found
