"""Patches that plain `git apply` refuses, and that a merge or GNU patch would take, as SWE-bench's harness does.

git does all the applying, and only to an index. So no file is written, and no path can lead out of the tree.
"""

import re
from itertools import zip_longest
from pathlib import Path

from tribranch.repo.git import GitError, GitTimeout, git

_FUZZY = ("-C0", "--unidiff-zero")
_WAYS = (("--3way",), _FUZZY, (*_FUZZY, "--recount"), (*_FUZZY, "--recount", "--ignore-whitespace"))
"""From the most exact to the least. `--recount` is for a hunk whose last lines were trimmed off."""
_FIRST_HEADER = re.compile(rb"(?m)^([ \t]*)(?:diff -|--- |\*\*\* )")
_BINARY_STUB = re.compile(rb"(?m)^Binary files .* differ\r?$")
_CONTEXT_NAMES = re.compile(rb"(?m)^\*\*\* (.*)\n--- (.*)\n(?=\*{15})")
_CONTEXT_HUNK = re.compile(
    rb"(?m)^\*{15}.*\n\*\*\* (\d+).*\n((?:[ !\\-] .*\n)*)--- (\d+).*\n((?:[ !\\+] .*\n)*)"
)


def apply(repository: Path, patch: bytes) -> bool:
    """Apply each file's part to the index in the most exact way that works. False if a part fits in no way."""
    parts = _parts(_unified(_unindented(patch)))
    return bool(parts) and all(_BINARY_STUB.search(part) or _apply_part(repository, part) for part in parts)


def without_binary_stubs(patch: bytes) -> bytes:
    """Without `--binary`, git says only that such a file differs, which leaves nothing to apply."""
    if not _BINARY_STUB.search(patch):
        return patch
    return b"".join(part for part in _parts(patch) if not _BINARY_STUB.search(part))


def _apply_part(repository: Path, part: bytes) -> bool:
    if _applies(repository, part):
        return True
    # Fuzz could apply a part a second time. But with no context, any deletion seems to be in place already.
    is_in_place = _applies(repository, part, "--reverse", "--check")
    if is_in_place and b"\n " in part:
        return True
    before = git(repository, "write-tree").decode().strip()
    # GNU patch takes a line that begins with a tab for context, and needs none of git's own header.
    spaced = part.replace(b"\n\t", b"\n \t")
    plain = spaced[spaced.find(b"\n--- ") + 1 :] if spaced.startswith(b"diff ") else spaced
    for text in dict.fromkeys((spaced, plain)):
        for options in _WAYS:
            if _applies(repository, text, *options):
                return True
            git(repository, "read-tree", before)  # A merge that fails leaves its conflicts behind.
    return is_in_place


def _applies(repository: Path, patch: bytes, *options: str) -> bool:
    try:
        git(repository, "apply", "--cached", "--whitespace=nowarn", *options, stdin=patch)
    except GitTimeout:
        raise
    except GitError:
        return False
    return True


def _parts(patch: bytes) -> list[bytes]:
    """The patch file by file, without any text that comes before the first."""
    lines = re.findall(rb".*\n|.+", patch)
    parts: list[list[bytes]] = []
    in_header = False
    for line, following in zip_longest(lines, lines[1:], fillvalue=b""):
        is_git_header = line.startswith(b"diff --git ")
        names_files = line.startswith(b"--- ") and following.startswith(b"+++ ")
        if is_git_header or (names_files and not in_header):
            parts.append([])
        if is_git_header or names_files:
            in_header = is_git_header
        if parts:
            parts[-1].append(line)
    return [b"".join(part) for part in parts]


def _unindented(patch: bytes) -> bytes:
    header = _FIRST_HEADER.search(patch)
    indent = header[1] if header else b""
    return b"\n".join(line.removeprefix(indent) for line in patch.split(b"\n"))


def _unified(patch: bytes) -> bytes:
    """What `diff -c` wrote, as `diff -u` would have."""
    return _CONTEXT_HUNK.sub(_unified_hunk, _CONTEXT_NAMES.sub(rb"--- \1\n+++ \2\n", patch))


def _unified_hunk(hunk: re.Match[bytes]) -> bytes:
    """Both sides hold the same context, but a side that has nothing else is left out."""
    old = re.findall(rb"(.) (.*\n(?:\\.*\n)?)", hunk[2])
    new = re.findall(rb"(.) (.*\n(?:\\.*\n)?)", hunk[4])
    old = old or [line for line in new if line[0] == b" "]
    new = new or [line for line in old if line[0] == b" "]
    lines = [b"@@ -%s,%d +%s,%d @@\n" % (hunk[1], len(old), hunk[3], len(new))]
    while old or new:
        if old and (old[0][0] != b" " or not new):
            lines.append(b"-" + old.pop(0)[1])
        elif new[0][0] != b" " or not old:
            lines.append(b"+" + new.pop(0)[1])
        else:
            lines.append(b" " + old.pop(0)[1])
            del new[0]
    return b"".join(lines)
