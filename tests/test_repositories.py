"""What a repository may be like: submodules, partial clones, LFS and pull requests."""

import hashlib
import shutil
import socket
import time

import pytest

from git_server import git_servers
from submodules import app_with_submodules, files, head, link
from support import (
    BROKEN,
    FIX,
    MENDED,
    NEW_TESTS,
    START,
    attempt,
    commit,
    git,
    put,
    read_json,
    repository,
    sh,
    write_files,
)
from tribranch import TaskError
from tribranch.datasets.create import create
from tribranch.errors import UsageError
from tribranch.repo import patches, source
from tribranch.repo.mirror import Mirror
from tribranch.repo.pack import check_out, pack
from tribranch.repo.submodules import Place


@pytest.fixture
def serve(tmp_path):
    with git_servers(tmp_path) as start:
        yield start


@pytest.fixture
def app(tmp_path):
    return app_with_submodules(tmp_path)


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Go on as another machine would, with an empty cache."""
    return lambda: monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache-{time.monotonic()}"))


def state(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*")}


@pytest.mark.anyio
@pytest.mark.slow
async def test_a_fix_that_moves_a_pin(project, app, serve):
    project.write({"tasks/bump.toml": 'commit = "main"\nprompt = "Mend area()."\n'})
    env = project.load(repo=f"{serve().url}/app")
    async with env.episode("bump") as episode:
        look = "cat vendor/lib/inner/deep.txt; echo; git status -s; find . -name .git; git log --all --oneline | wc -l; "
        look += "git cat-file --batch-all-objects --batch | grep -c -e 'width \\*' -e 'only in history'; true"
        assert (await episode.call_tool("bash", command=look)).split() == ["deep", "./.git", "1", "0"]
        assert (await episode.grade()).reward == 0
    assert (await attempt(env, put("vendor/lib/plane.py", MENDED), "bump")).reward == 1


@pytest.mark.slow
def test_an_exported_row_names_the_real_commit(project, app):
    project.write({"tasks/bump.toml": 'commit = "main"\nprompt = "Mend area()."\n'}).configure(repo=str(app))
    done = project.cli("tribranch", "export", "swe-bench", "--output", "rows.jsonl", "--ids", "bump")
    assert read_json(project.path / "rows.jsonl")["base_commit"] == head(app, "main^")
    assert "its submodules" in done.text


def test_only_a_task_s_own_patch_may_move_a_pin(app):
    mirror = Mirror(str(app))
    baseline, golden = mirror.pin("main^", "main")
    patch = (git(app, "diff", "main^", "main") + "\n").encode()
    changes = mirror.changes(baseline, golden)
    assert patches.parse(mirror, baseline, patch, lenient=True) == changes
    assert patches.parse(mirror, baseline, patches.diff(mirror, baseline, changes), lenient=True) == changes
    with pytest.raises(UsageError, match="does not apply"):
        patches.parse(mirror, baseline, patch)
    assert mirror.original(patches.keep(mirror, baseline, changes)) == head(app, "main^")


@pytest.mark.parametrize("kind", ["clone", "worktree", "deinit", "embedded"])
def test_submodules_that_are_checked_out_need_no_server(app, serve, tmp_path, kind):
    server, clone = serve(), tmp_path / 'my: "clone"'
    sh("git", "clone", "-q", *["--recurse-submodules"] * (kind != "embedded"), f"{server.url}/app", clone)
    if kind == "worktree":
        git(clone, "worktree", "add", "-q", clone := tmp_path / "worktree")
    elif kind == "deinit":
        git(clone, "submodule", "deinit", "-f", "--all")
    elif kind == "embedded":
        sh("git", "clone", "-q", "--recurse-submodules", f"{server.url}/lib", clone / "vendor/lib")
    asked, before = len(server.passwords), state(clone)
    found = files(Mirror(str(clone)), "HEAD^")
    assert found["vendor/lib/plane.py"] == BROKEN.encode() and "vendor/lib/inner/deep.txt" in found
    assert len(server.passwords) == asked and state(clone) == before


def test_a_pin_on_no_branch_and_an_address_that_was_given_up(app, serve, tmp_path):
    lib = tmp_path / "lib"
    git(lib, "update-ref", "refs/pull/1/head", proposed := commit(lib, {"proposed.txt": ""}))
    git(lib, "reset", "-q", "--hard", "HEAD^")
    old = link(app, "vendor/lib", "../gone", proposed, name="the lib.v1")
    link(app, "vendor/lib", "../lib", head(lib), name="the lib.v1")
    assert "vendor/lib/proposed.txt" in files(Mirror(f"{serve().url}/app"), old)


def test_a_shipped_mirror_comes_to_the_same_hashes(app, serve, tmp_path, elsewhere):
    server = serve()
    link(app, "docs/theme", "../gone", "1" * 40)
    for name in ("shipped", "again"):
        pack(mirror := Mirror(f"{server.url}/app"), tmp_path / name)
        pinned = mirror.pin("main", "main^", "main^^")
    assert {p.name for p in (tmp_path / "shipped").rglob("*")} == {
        p.name for p in (tmp_path / "again").rglob("*")
    }
    assert "only in history" not in git(tmp_path / "shipped", "cat-file", "--batch-all-objects", "--batch")
    pack(mirror, tmp_path / "trees", {"baseline": pinned[0]})
    expected, asked = files(mirror), len(server.passwords)
    elsewhere()
    assert Mirror(str(tmp_path / "shipped")).pin("main", "main^", "main^^") == pinned
    assert files(Mirror(str(tmp_path / "trees")), "baseline") == expected
    assert len(server.passwords) == asked


def test_a_dataset_s_image_holds_the_submodules(app, tmp_path):
    check_out(Mirror(str(app)), folder := tmp_path / "context")
    assert (folder / "vendor/lib/inner/deep.txt").exists()
    assert head(folder) == head(app) and not git(folder, "status", "-s")


def test_a_missing_submodule_gives_another_hash_which_keeps_its_meaning(app, tmp_path, capsys):
    (tmp_path / "lib").rename(tmp_path / "away")
    without = Mirror(str(app)).pin("main", "main^")
    assert capsys.readouterr().err.count("vendor/lib is left empty") == 1
    (tmp_path / "away").rename(tmp_path / "lib")
    mirror = Mirror(str(app))
    filled = mirror.pin("main", "main^")
    assert not set(filled) & set(without)
    assert Mirror(str(app)).pin(*without, *filled) == [*without, *filled]
    assert "vendor/lib/plane.py" not in files(mirror, without[0])
    shutil.rmtree(tmp_path / "lib")
    assert Mirror(str(app)).pin("main", "main^") == filled


@pytest.mark.anyio
async def test_a_task_runs_with_a_submodule_that_was_left_empty(project, tmp_path):
    repo = repository(tmp_path / "repo", START)
    link(repo, "docs/theme", "../gone", "1" * 40)
    fixed = commit(repo, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS})
    env = project.write({"tasks/area.toml": f'commit = "{fixed}"\nprompt = "Mend it."'}).load(repo=str(repo))
    assert (await attempt(env, f"[[ -d docs/theme && -z $(git status -s) ]]\n{FIX}", "area")).reward == 1


@pytest.mark.anyio
@pytest.mark.slow
async def test_a_silent_host_costs_one_wait(project, shapes, tmp_path, monkeypatch, elsewhere):
    elsewhere()
    monkeypatch.setattr(source, "PATIENCE", 3)
    repo = shutil.copytree(shapes, tmp_path / "r")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        commits = [link(repo, f"docs/{n % 2}", f"{url}/{n % 2}", f"{n}" * 40) for n in range(1, 5)]
        Mirror(str(repo)).pin(*commits)
        assert (
            await attempt(project.load(repo=str(repo)), f"rmdir docs/0\n{put('docs/1/x', '')}{FIX}")
        ).reward == 1
        silent.settimeout(0.2)
        with silent.accept()[0] as connection:
            connection.settimeout(5)
            while connection.recv(4096):
                pass
        with pytest.raises(TimeoutError):
            silent.accept()


def test_a_remote_repository_cannot_name_a_local_path_or_a_helper(serve, tmp_path, monkeypatch):
    private, server = repository(tmp_path / "private", {"secret.txt": ""}), serve()
    (tmp_path / "gitconfig").write_text("[protocol]\nallow = always\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    evil, ran = repository(tmp_path / "evil", {"a": ""}), tmp_path / "ran"
    urls = [
        private,
        f"file://{private}",
        "../" * 30 + str(private),
        f"ext::touch {ran}",
        f"--upload-pack=touch {ran}",
    ]
    for number, url in enumerate(urls):
        link(evil, f"m{number}", str(url), head(private))
    outer = repository(tmp_path / "outer", {"a": ""})
    link(outer, "evil", f"{server.url}/evil", head(evil))
    link(outer, "named", "./nowhere", head(private), name="../../../private")
    sh("git", "clone", "-q", f"{server.url}/evil", tmp_path / "clone")
    for repo in (f"{server.url}/evil", outer, tmp_path / "clone"):
        assert not [path for path in files(Mirror(str(repo))) if "secret" in path]
    assert not ran.exists()


@pytest.mark.parametrize(
    ("base", "written", "meant"),
    [
        ("https://a.invalid/me/app.git", "../lib.git", "https://a.invalid/me/lib.git"),
        ("https://a.invalid/me/app/", "./lib", "https://a.invalid/me/app/lib"),
        ("https://a.invalid/me/app", "../../../b.invalid/x", "https://a.invalid/b.invalid/x"),
        ("git@a.invalid:me/app.git", "../../you/lib", "git@a.invalid:you/lib"),
        ("https://a.invalid/app", "ssh://git@b.invalid:22/x", "ssh://git@b.invalid:22/x"),
        ("https://a.invalid/app", "ssh://-oProxyCommand=x/y", None),
        ("https://a.invalid/app", "ftp://b.invalid/x", None),
        ("https://a.invalid/app", "https://b.invalid/x\nhost=c", None),
        ("/srv/app", "ext::sh", None),
    ],
)
def test_what_a_submodule_s_url_means(base, written, meant):
    assert Place(base).of_submodule("m", "m", written).url == meant


def partial_clone(tmp_path, *options):
    origin = repository(tmp_path / "origin", {"a/file": "one"}, other={"b/file": "other"})
    commit(origin, {"a/file": "two"})
    git(origin, "tag", "-am", "note", "v2")
    commit(origin, {"a/file": "three"})
    git(origin, "config", "uploadpack.allowFilter", "true")
    sh("git", "clone", "-q", *options, f"file://{origin}", tmp_path / "clone")
    return origin, tmp_path / "clone"


@pytest.mark.parametrize(
    "options", ["--filter=blob:none", "--filter=tree:0", "--filter=blob:none --depth=2", "--depth=2"]
)
def test_partial_and_shallow_clones_work_and_stay_as_they_are(tmp_path, options):
    origin, clone = partial_clone(tmp_path, *options.split())
    mirror, before = Mirror(str(clone)), state(clone)
    assert files(mirror, "v2") == {"a/file": b"two"} and mirror.pin("main") == [head(origin)]
    pack(mirror, tmp_path / "shipped")
    git(tmp_path / "shipped", "rev-list", "--objects", "--all")
    assert state(clone) == before
    git(clone, "tag", "-d", "v2")
    unnamed = commit(clone, {"mine": "unpushed"})
    git(clone, "reset", "-q", "--hard", "HEAD^")
    commit(clone, {"mine": "later"})
    assert (files(mirror)["mine"], files(mirror, unnamed)["mine"]) == (b"later", b"unpushed")
    with pytest.raises(TaskError, match="Unknown ref"):
        mirror.pin("v2")
    with pytest.raises(TaskError, match="Unknown ref"):
        mirror.pin("1" * 40)
    assert not (mirror.path / "lacks-objects").exists()


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_whose_remote_is_away(tmp_path, kind):
    origin, clone = partial_clone(tmp_path, f"--filter={kind}")
    origin.rename(tmp_path / "away")
    pack(mirror := Mirror(str(clone)), tmp_path / "shipped")
    assert files(mirror) == files(Mirror(str(tmp_path / "shipped"))) == {"a/file": b"three"}
    with pytest.raises(TaskError, match="partial clone that lacks files"):
        mirror.pin("other")
    (tmp_path / "away").rename(origin)
    assert files(Mirror(str(clone)), "other")["b/file"] == b"other"


def test_a_dataset_from_a_partial_clone(tmp_path):
    _, clone = partial_clone(tmp_path, "--filter=blob:none")
    git(clone, "worktree", "add", "-q", tmp_path / "worktree")
    for path in (clone, tmp_path / "worktree"):
        copy = create(tmp_path / f"of-{path.name}", path, None, "ubuntu", None)
        assert files(Mirror(str(copy)), "v2") == {"a/file": b"two"}


def pointer(repo, content, stored=None):
    digest = hashlib.sha256(content).hexdigest()
    if stored:
        write_files(repo / ".git/lfs/objects", {f"{digest[:2]}/{digest[2:4]}/{digest}": stored})
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n".encode()


def test_lfs_content_is_used_where_it_is_at_hand_and_whole(tmp_path, capsys):
    lib = repository(tmp_path / "lib", {".gitattributes": "*.bin filter=lfs\n"})
    commit(lib, {"x.bin": pointer(lib, b"inner", b"inner")})
    repo = repository(tmp_path / "r", {".gitattributes": "*.bin filter=lfs\n"})
    commit(repo, {"here.bin": pointer(repo, b"old", b"old")})
    kept = {
        "absent.bin": pointer(repo, b"absent"),
        "torn.bin": pointer(repo, b"torn", b"tor"),
        "example.txt": pointer(repo, b"new"),
    }
    commit(repo, {"here.bin": pointer(repo, b"new", b"new"), **kept})
    link(repo, "lib", "../lib", head(lib))
    mirror = Mirror(str(repo))
    assert files(mirror).items() >= {"here.bin": b"new", "lib/x.bin": b"inner", **kept}.items()
    pack(mirror, tmp_path / "shipped")
    pinned = mirror.pin("main", "main^", "main^^")
    assert capsys.readouterr().err.count("stay pointers") == 1
    assert Mirror(str(tmp_path / "shipped")).pin("main", "main^", "main^^") == pinned
    pointer(repo, b"absent", b"absent")
    assert Mirror(str(repo)).pin(pinned[0]) == pinned[:1] != Mirror(str(repo)).pin("main")


@pytest.mark.parametrize("remote", [True, False])
def test_pull_requests_are_left_alone_until_a_task_names_one(serve, tmp_path, monkeypatch, remote):
    monkeypatch.setattr("tribranch.repo.clone._FRESH_FOR", 0)
    repo, server = repository(tmp_path / "r", {"a": "1"}, proposal={"a": "2"}, second={"a": "3"}), serve()
    git(repo, "update-ref", "refs/pull/7/head", "proposal")
    git(repo, "branch", "-D", "proposal")
    mirror = Mirror(f"{server.url}/r" if remote else str(repo))
    assert files(mirror) == {"a": b"1"}
    git(repo, "checkout", "-q", "second")
    assert files(mirror) == {"a": b"3"}
    assert b"refs/pull" not in server.sent + (mirror.path / "source-refs").read_bytes()
    assert files(mirror, "refs/pull/7/head") == {"a": b"2"}
    git(repo, "update-ref", "refs/pull/7/head", "main")
    git(repo, "symbolic-ref", "HEAD", "refs/heads/unborn")
    assert files(mirror, "refs/pull/7/head") == {"a": b"1"}
    pack(mirror, tmp_path / "shipped")
    assert files(Mirror(str(tmp_path / "shipped")), "refs/pull/7/head") == {"a": b"1"}
    with pytest.raises(TaskError, match="Unknown ref"):
        mirror.pin("refs/pull/8/head")
