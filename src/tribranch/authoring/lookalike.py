"""A case like a task's only tested one, for a prompt that must show what is wanted and cannot show that case.

One word or number of the test is changed wherever it stands: `title("ox") == "Ox"` suggests `title("as") == "As"`.
That is only a guess, so it is run. It is shown if golden passes it and the baseline does not.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from tribranch.authoring.evidence import Evidence, Failing
from tribranch.authoring.examples import Example, python_example
from tribranch.repo.tree import Changes, File
from tribranch.verify.runners.base import Orders
from tribranch.verify.twins.python_source import Function, Source, lines_of

MAX_TRIES = 3
# A string's prefix, an escape and a field of a format are matched first, so that the `n` of `\n` starts no word.
_TOKEN = re.compile(rb"""^[A-Za-z]+['"]|\\(?:x\w\w|u\w{4}|U\w{8}|N\{.*?\}|\d+|.)|%\w|([A-Za-z]+|\d+)""")
_WORDS = ("q", "ox", "fig", "plum", "mango", "cherry", "apricot", "mandarin", "pineapple", "watermelon")
"""One of each length, so that a table keeps its widths."""


def lookalike(evidence: Evidence, failing: Failing) -> Example | None:
    at, trial, golden = failing.definition, evidence.trial, evidence.expected.golden
    if not (at and at.name and at.path.endswith(".py")):
        return None
    source = evidence.written.source(at.path)
    test = next(one for one in source.functions[at.name] if lines_of(one) == at.lines)
    orders = Orders(only=(failing.family,), seconds=30 + 5 * golden.seconds)
    known = {word.lower() for fixed in evidence.fix for word in re.findall(r"\w+", "".join(fixed.added))}
    for data in list(_changed(source, test, known))[:MAX_TRIES]:
        files: Changes = {at.path: File(evidence.written.read(at.path).mode, data)}
        after = trial.run(trial.golden.changes, golden, orders, files)
        cases = [case for case in after.results if trial.runner.family(case) == failing.family]
        if after.broken or not cases or not {*cases} <= after.passed:
            continue
        before = trial.run({}, golden, orders, files)
        failed = [case for case in cases if before.result(case, after).status != "passed"]
        if failed and not before.broken:
            shown = python_example(
                evidence, failing, before.result(failed[0], after).detail, Source(at.path, data)
            )
            original = python_example(evidence, failing, evidence.detail(failing.cases[0]), source)
            if shown and original and shown.code != original.code:
                return shown
    return None


def _changed(source: Source, test: Function, known: set[str]) -> Iterator[bytes]:
    """The file with one word changed. One that stands twice is likely to be in both the input and the answer.

    A word that the fix spells out is likely to be a keyword, such as the name of a format, so it comes last.
    """
    tokens = [
        (found[1].decode(), source.start(node) + found.start())
        for node in _literals(source, test)
        for found in _TOKEN.finditer(source.text(node))
        if found[1]
    ]
    counts = Counter(word.lower() for word, _ in tokens)
    for chosen in sorted(
        counts, key=lambda word: (word in known, counts[word] < 2, word.isdigit(), -len(word))
    ):
        data, other = bytearray(source.data), _other(chosen, counts)
        for word, start in tokens:
            if word.lower() == chosen:
                cased = (new.upper() if old.isupper() else new for old, new in zip(word, other, strict=True))
                data[start : start + len(word)] = "".join(cased).encode()
        if other not in counts:
            yield bytes(data)


def _literals(source: Source, test: Function) -> Iterator[ast.Constant]:
    """Its strings and whole numbers, less those that only describe it: its docstring, and a check's message."""
    checks = (node for node in ast.walk(test) if isinstance(node, ast.Assert))
    messages = {part for check in checks if check.msg for part in ast.walk(check.msg)}
    for node in ast.walk(test):
        if (
            isinstance(node, ast.Constant)
            and type(node.value) in (str, bytes, int)
            and node not in messages
            and not isinstance(source.parent[node], ast.Expr | ast.JoinedStr)
        ):
            yield node


def _other(word: str, taken: Counter[str]) -> str:
    if word.isdigit():
        near = (word[:-1] + str((int(word[-1]) + step) % 10) for step in range(1, 10))
        return next((number for number in near if number not in taken), word)
    return (_WORDS[min(len(word), len(_WORDS)) - 1] * len(word))[: len(word)]
