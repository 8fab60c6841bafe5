"""How a CMake project is configured and built with its tests."""

import re

from tribranch.languages.ecosystem import Commit
from tribranch.repo.tree import Tree

_TURNS_TESTS_ON = re.compile(r"(?im)^\s*(?:(?:\w+_)?option|if)\s*\(\s*(\w*?(?:UNIT_?)?TEST(?:S|ING)?)\b")
_BUILDS_SOMETHING_ELSE = re.compile(
    r"(?im)^\s*(?:\w+_)?option\s*\(\s*((?!\w*(?:DISABLE|SKIP|NO)_)\w*_(?:DOCS?|DOCUMENTATION|EXAMPLES?|BENCHMARKS?))\b"
)
_OF_OTHER_TESTS = re.compile(
    r"(?i)bench|fuzz|perf|cuda|integration|system|skip|disable|without|(^|_)no_|gtest|latest"
)


def build_folder(tree: Tree) -> str:
    return "_build" if any(path.startswith("build/") for path in tree) else "build"


def configuring(commit: Commit) -> str:
    declared = _TURNS_TESTS_ON.findall(commit.text("CMakeLists.txt"))
    options = sorted({"BUILD_TESTING", *(name for name in declared if not _OF_OTHER_TESTS.search(name))})
    needless = sorted(set(_BUILDS_SOMETHING_ELSE.findall(commit.text("CMakeLists.txt"))).difference(options))
    settings = [*(f"-D{name}=ON" for name in options), *(f"-D{name}=OFF" for name in needless)]
    return f"cmake -S . -B {build_folder(commit.tree)} {' '.join(settings)}"


def building(commit: Commit) -> str:
    return f"{configuring(commit)} && cmake --build {build_folder(commit.tree)} --parallel 4"
