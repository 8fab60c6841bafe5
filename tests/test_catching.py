"""Small changes are tried in one run, and each is credited to the first test that it fails."""

import pytest

from support import repository
from tribranch import languages
from tribranch.authoring.catching import catches
from tribranch.task.suite import Suite
from tribranch.verify.trial import Trial

SOURCE = """\
LIMIT = 5
def count(n):
    while n > 0:
        n -= 1
    return dict(left=n, unread=7)
class Box:
    SIZE = 3
def wait(event):
    event.set()
    return event.wait()
"""
TESTS = """\
import os, sys, threading, time, unittest
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "lib"))
import sums, user
LITTER = []
class A(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        while time.process_time() < SET_UP: pass
    def test_a_tidy(self): self.assertEqual(LITTER, [])
    def test_b_litters(self): LITTER.append(1)
    def test_c_needs_litter(self): self.assertEqual(LITTER, [1])
    def test_count(self): self.assertEqual(sums.count(2)["left"], 0)
    def test_count_twice(self): self.assertEqual(sums.count(4)["left"], 0)
    def test_limit(self): self.assertEqual(user.limit(), 5)
    def test_size(self): self.assertEqual(sums.Box.SIZE, 3)
    def test_wait(self): sums.wait(threading.Event())
"""
CHANGES = {
    "LIMIT = 6": "test_limit",
    "n += 1": "test_count",
    "qleft=n": "test_count",
    "SIZE = 4": "test_size",
    "unread=8": None,
    "(event):\n    return": "test_wait",
}


@pytest.mark.parametrize(
    "command, set_up",
    [
        ("python -m pytest", 0),
        pytest.param("python -m unittest discover -s tests", 0.4, marks=pytest.mark.slow),
    ],
)
def test_values_loops_and_tests_that_lean_on_others(project, command, set_up):
    files = {
        "lib/sums.py": SOURCE,
        "lib/user.py": "from sums import LIMIT\ndef limit(): return LIMIT\n",
        "tests/test_sums.py": TESTS.replace("SET_UP", str(set_up)),
    }
    workspaces = project.load(repo=str(repository(project.path.parent / "repo", files))).workspaces
    trial = Trial(workspaces, workspaces.trees("main", "main", "main"), Suite(test_command=command))
    golden = trial.run(trial.golden.changes)
    source = languages.parse("lib/sums.py", SOURCE.encode())
    every = list(map(source.swap, source.small_changes(set(range(12)))))
    swaps = [next(swap for swap in every if text in swap.text) for text in CHANGES]
    tidy, litters, leaning, *others = sorted(golden.results)
    found = catches(trial, golden, dict.fromkeys(swaps, (leaning, litters, tidy, *others)))
    names = [[catch.test.rpartition("::")[2] for catch in found[swap]] for swap in swaps]
    assert names == [[*filter(None, [name]), "test_c_needs_litter"] for name in CHANGES.values()]

    # Both tests of `count` catch both of its changes. The one in sight is credited, and the other stays hidden.
    count, twice = (test for test in others if "count" in test)
    found = catches(
        trial, golden, dict.fromkeys(swaps[1:3], (count,)), dict.fromkeys(swaps[1:3], (tidy, twice))
    )
    assert [[catch.test for catch in caught] for caught in found.values()] == [[twice], [twice]]
