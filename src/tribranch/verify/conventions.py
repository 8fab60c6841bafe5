"""Where each language keeps its tests and how it runs them, for tasks that do not say."""

import re
import shlex
from collections.abc import Iterable
from pathlib import PurePosixPath

from tribranch.repo.tree import Tree, ancestors

COMMENT_MARKS = {
    **dict.fromkeys((".py", ".pyx", ".sh", ".rb"), "#"),
    **dict.fromkeys((".go", ".rs", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"), "//"),
    **dict.fromkeys(
        (".java", ".kt", ".scala", ".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".swift", ".php"), "//"
    ),
}
"""The kinds of file that count as code."""

_TEST_FOLDER = re.compile(
    r"(.*[_-]|unit|integration|_*)(tests?|testing|specs?|testdata|e2e)([_-].*|suite)?", re.I
)
RUNNABLE = {
    "python": re.compile(r"(^|/)(test_[^/]*|[^/]*_tests?|tests?)\.py$"),
    "go": re.compile(r"_test\.go$"),
    "rust": re.compile(r"(^|/)tests/([^/]+|[^/]+/main)\.rs$"),
    "node": re.compile(r"([._-]test|\.spec|(^|/)test(-[^/]*)?|(^|/)(test|__tests__)/[^/]+)\.[cm]?[jt]sx?$"),
    "other": re.compile(r"Tests?\.(java|kt)$|_(spec|test)\.(rb|sh)$|(^|/)test[^/]*\.sh$"),
}


def is_test_folder(path: str) -> bool:
    return bool(_TEST_FOLDER.fullmatch(path.rpartition("/")[2]))


def is_test(path: str) -> bool:
    """Whether a path is a test, or a test's helper or data."""
    named = path.endswith("conftest.py") or any(pattern.search(path) for pattern in RUNNABLE.values())
    return named or any(
        is_test_folder(folder) or folder.endswith("__snapshots__") for folder in ancestors(path)
    )


def is_code(path: str) -> bool:
    return PurePosixPath(path).suffix in COMMENT_MARKS


def runnable(paths: Iterable[str]) -> tuple[str, list[str]]:
    """The language with most test files among these paths, and those files."""
    candidates = sorted(path for path in paths if not re.search(r"(^|/)(testdata|fixtures)/", path))
    found = {language: list(filter(pattern.search, candidates)) for language, pattern in RUNNABLE.items()}
    return max(found.items(), key=lambda item: len(item[1]))


def usual_command(test_files: list[str], tree: Tree) -> str | None:
    language, files = runnable(test_files)
    if language == "python":
        in_src = (
            any(path.startswith("src/") and path.endswith(".py") for path in tree)
            and "src/__init__.py" not in tree
        )
        return "PYTHONPATH=src " * in_src + "python -m pytest {test_files}"
    if language == "go":
        return shlex.join(["go", "test", *dict.fromkeys(f"./{path.rpartition('/')[0]}" for path in files)])
    if language == "rust":
        targets = dict.fromkeys(PurePosixPath(path.removesuffix("/main.rs")).stem for path in files)
        return shlex.join(["cargo", "test", "--workspace", *(f"--test={target}" for target in targets)])
    return "node --test {test_files}" if language == "node" else None
