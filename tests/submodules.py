"""Repositories that hold others."""

from support import (
    BROKEN,
    MENDED,
    NEW_TESTS,
    START,
    commit,
    git,
    repository,
    write_files,
)


def link(repo, path, url, pin, name=None):
    """Commit a submodule without checking it out."""
    for key, value in (("path", path), ("url", url)):
        git(repo, "config", "-f", ".gitmodules", "--", f"submodule.{name or path}.{key}", value)
    (repo / path).mkdir(parents=True, exist_ok=True)
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{pin},{path}")
    return commit(repo, {})


def head(repo, ref="HEAD"):
    return git(repo, "rev-parse", ref)


def files(mirror, ref="HEAD"):
    return {path: file.data for path, file in mirror.read(mirror.tree(mirror.pin(ref)[0])).items()}


def app_with_submodules(folder):
    """It holds `lib`, which holds `inner`. Its last commit mends area() by moving the pin, and adds tests."""
    inner = repository(folder / "inner", {"deep.txt": "deep"})
    lib = repository(folder / "lib", {"plane.py": BROKEN, "old.txt": "only in history"})
    commit(lib, {"old.txt": None})
    broken = link(lib, "inner", "../inner", head(inner))
    mended = commit(lib, {"plane.py": MENDED})
    app = repository(folder / "app", START | {"shapes/plane.py": "from vendor.lib.plane import area\n"})
    link(app, "vendor/lib", "../lib", broken, name="the lib.v1")
    write_files(app, {"tests/test_new.py": NEW_TESTS})
    link(app, "vendor/lib", "../lib", mended, name="the lib.v1")
    return app
