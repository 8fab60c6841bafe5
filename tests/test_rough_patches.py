"""A prediction is applied wherever SWE-bench's harness would apply it."""

import shutil

import pytest

from support import commit, git, need, repository, sh, write_files
from tribranch.errors import UsageError
from tribranch.repo import patches
from tribranch.repo.mirror import Mirror
from tribranch.repo.rough_patches import without_binary_stubs

OLD = "one\n\ttwo\nthree\nfour\nfive\n\n\nsix\n"
NEW = OLD.replace("four", "4")
GIT, NAMES = "diff --git a/f b/f\n", "--- a/f\n+++ b/f\n"
HUNK = "@@ -1,7 +1,7 @@\n one\n \ttwo\n three\n-four\n+4\n five\n \n \n"
EXACT = GIT + NAMES + HUNK
STUB = "diff --git a/x.db b/x.db\nindex 1234567..89abcde 100644\nBinary files a/x.db and b/x.db differ\n"
OTHER = "--- a/g\n+++ b/g\n@@ -1 +1 @@\n-g\n+G\n"
CONTEXT = "*** a/f\n--- b/f\n***************\n*** 3,5 ****\n  three\n! four\n  five\n--- 3,5 ----\n  three\n! 4\n  five\n"

# Each gives NEW, and perhaps other files.
ROUGH = {
    "trimmed": (EXACT.strip() + "\n", {}),
    "wrong context": (EXACT.replace(" one", " uno").replace(" five", " cinco"), {}),
    "no context": (f"{NAMES}@@ -2 +2 @@\n-four\n+4\n", {}),
    "uneven context": (f"{NAMES}@@ -3,2 +3,2 @@\n three\n-four\n+4\n", {}),
    "a lost space": (EXACT.replace(" \ttwo", "\ttwo"), {}),
    "indented": ("".join(f"  {line}" for line in EXACT.splitlines(keepends=True)), {}),
    "in prose": (f"Here:\n```diff\n{EXACT.replace(' one', ' uno')}```\nDone.\n", {}),
    "two plain files": (OTHER + NAMES + HUNK.strip() + "\n", {"g": "G\n"}),
    "no mode": (f"{EXACT}diff --git a/n b/n\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+n\n", {"n": "n\n"}),
    "context format": (CONTEXT, {}),
    "a binary stub": (STUB + EXACT, {}),
}


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    return Mirror(str(repository(tmp_path_factory.mktemp("rough") / "repo", {"f": OLD, "g": "g\n"})))


def applied(mirror, patch, **options):
    changes = patches.parse(mirror, *mirror.pin("main"), patch.encode(), **options)
    return {path: file.data.decode() for path, file in changes.items()}


@pytest.mark.parametrize("name", ROUGH)
def test_a_rough_patch_gives_what_gnu_patch_gives(mirror, tmp_path, name):
    patch, others = ROUGH[name]
    with pytest.raises(UsageError, match="does not apply"):
        applied(mirror, patch)
    assert applied(mirror, patch, rough=True) == {"f": NEW, **others}
    need(shutil.which("patch"), "GNU patch is not installed")
    write_files(tmp_path, {"f": OLD, "g": "g\n", "x.db": ""})
    sh("patch", "--batch", "--forward", "--fuzz=5", "-p1", cwd=tmp_path, input=patch)
    assert (tmp_path / "f").read_text() == NEW


def test_a_part_that_is_in_place_already_is_not_applied_twice(mirror):
    in_place = f"{NAMES}@@ -1,2 +1,3 @@\n one\n+\ttwo\n three\n"
    assert applied(mirror, in_place + OTHER, rough=True) == {"g": "G\n"}


def test_a_deletion_with_no_context_is_not_taken_to_be_in_place(mirror):
    assert applied(mirror, f"{NAMES}@@ -4 +3,0 @@\n-four\n", rough=True) == {"f": OLD.replace("four\n", "")}


def test_a_patch_of_an_older_commit_is_merged(tmp_path):
    repo = repository(tmp_path / "repo", {"f": "a\nb\nc\nd\ne\n"}, fix={"f": "a\nb\nc\nd\nnew\ne\n"})
    patch = git(repo, "diff", "main", "fix") + "\n"
    commit(repo, {"f": "0\n1\n2\na\nB\nC\nd\ne\nz\n"})
    assert applied(Mirror(str(repo)), patch, rough=True) == {"f": "0\n1\n2\na\nB\nC\nd\nnew\ne\nz\n"}


LINK = "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+..\n\\ No newline at end of file\n"


@pytest.mark.parametrize(
    "patch",
    [
        "no diff\n",
        OTHER + EXACT.replace("-four", "-absent"),
        "--- /dev/null\n+++ b/../out\n@@ -0,0 +1 @@\n+x\n",
        "--- /dev/null\n+++ b/.git/config\n@@ -0,0 +1 @@\n+x\n",
        f"{LINK}--- /dev/null\n+++ b/l/out\n@@ -0,0 +1 @@\n+x\n",
    ],
)
def test_a_patch_that_fits_nowhere_or_leaves_the_tree_is_refused_whole(mirror, patch):
    with pytest.raises(UsageError, match="does not apply"):
        applied(mirror, patch, rough=True)


def test_binary_stubs_are_taken_out_of_a_rows_patch():
    assert without_binary_stubs((STUB + EXACT + STUB).encode()) == EXACT.encode()
