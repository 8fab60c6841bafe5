"""The `cargo test` that runs some files of tests, with the features that they need."""

import re
import shlex
from posixpath import join

from tribranch.languages.ecosystem import Commit, dig
from tribranch.repo.tree import ancestors

TEST_FILE = re.compile(r"(^|/)tests(/.+)?\.rs$")
_GATE = re.compile(r"#!?\[cfg\((?!not\()([^\]]*)\)\]")
_NEEDS_ANOTHER_COMPILER = re.compile(r"nightly|unstable|simd|bench|no.?std|wasm")


def cargo_test(commit: Commit, files: list[str], *, whole: bool) -> str:
    """Doctests are left out, since they do not count."""
    targets: set[str] = set()
    features: set[str] = set()
    for path in files:
        folder = next((one for one in ancestors(path) if join(one, "Cargo.toml") in commit.tree), "")
        manifest = commit.table(join(folder, "Cargo.toml"))
        own_path = path.removeprefix(f"{folder}/")
        target = _target(manifest, own_path)
        targets.add(dig(target, "name", kind=str))
        needed = {*dig(target, "required-features", kind=list), *_gating(manifest, commit.text(path))}
        package = dig(manifest, "package", "name", kind=str)
        features |= {f"{package}/{name}" if folder else name for name in needed}
    selection = ["--tests"] if whole or "" in targets else [f"--test={name}" for name in sorted(targets)]
    turned_on = [f"--features={','.join(sorted(features))}"] if features else []
    return shlex.join(["cargo", "test", "--workspace", *selection, *turned_on])


def _target(manifest: dict[str, object], path: str) -> object:
    """The entry of the integration test that this file is the root of. None for a module."""
    found = re.fullmatch(r"tests/([^/]+)(?:/main)?\.rs", path)
    for entry in dig(manifest, "test", kind=list):
        declared = dig(entry, "path", kind=str).removeprefix("./")
        if declared == path or (not declared and found and dig(entry, "name", kind=str) == found[1]):
            return entry
    is_found_by_cargo = dig(manifest, "package", kind=dict).get("autotests", True)
    return {"name": found[1]} if found and is_found_by_cargo else None


def _gating(manifest: dict[str, object], text: str) -> list[str]:
    conditions = re.sub(r"not\([^()]*\)", "", " ".join(_GATE.findall(text)))
    named = re.findall(r'feature\s*=\s*"([^"]+)"', conditions)
    known = dig(manifest, "features", kind=dict).keys() | dig(manifest, "dependencies", kind=dict).keys()
    return [name for name in named if name in known and not _NEEDS_ANOTHER_COMPILER.search(name)]
