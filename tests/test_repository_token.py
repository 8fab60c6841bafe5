"""Where the token of a private repository goes."""

import os
import subprocess

import pytest

from git_server import SECRET, git_servers
from submodules import app_with_submodules, files, link
from support import (
    FIX,
    attempt,
    sh,
)
from tribranch import TaskError
from tribranch.repo import source
from tribranch.repo.repositories import Repositories
from tribranch.settings import Settings


@pytest.fixture
def serve(tmp_path):
    with git_servers(tmp_path) as start:
        yield start


@pytest.fixture
def app(tmp_path):
    return app_with_submodules(tmp_path)


@pytest.mark.anyio
async def test_a_private_repository_takes_the_token_and_stores_it_nowhere(project, private_url):
    with pytest.raises(TaskError, match="set CODING_GITHUB_TOKEN"):
        await attempt(project.load(repo=private_url), FIX)
    env = project.write({".env": "CODING_GITHUB_TOKEN=the-secret-token"}).load(repo=private_url)
    assert (await attempt(env, FIX)).reward == 1
    assert subprocess.run(["grep", "-r", "the-secret-token", env.workspaces.mirror.path]).returncode == 1


def test_the_token_stays_with_the_project_s_own_host(app, serve, tmp_path, monkeypatch, capsys):
    own, other, public = serve(private=True), serve(private=True), serve()
    late = serve(private="POST")
    own.moved = {"/renamed": "/app", "/left": f"{other.url}/app", "/opened": f"{public.url}/app"}
    own.moved["/lured"] = f"{late.url}/app"
    public.moved["/back"] = f"{own.url}/left"
    stored = tmp_path / "stored"
    (tmp_path / "gitconfig").write_text(
        f'[credential]\nhelper = store --file {stored}\n[http "{own.url}"]\nfollowRedirects = true\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("CODING_GITHUB_TOKEN", SECRET)
    link(app, "foreign", f"{other.url}/lib", "1" * 40)
    repositories = Repositories(Settings(repo=f"{own.url}/app"))
    for repo in (None, f"{own.url}/renamed", f"{own.url}/opened"):
        assert "vendor/lib/inner/deep.txt" in files(repositories.mirror(repo))
    for repo in (
        f"{other.url}/app",
        f"{own.url}/left",
        f"{own.url}/lured",
        f"{public.url}/back",
        f"http://github.com@{other.url[7:]}/app",
    ):
        with pytest.raises(TaskError, match="Cannot read") as error:
            repositories.mirror(repo).refresh()
        assert SECRET not in str(error.value)
    assert set(other.passwords) == set(public.passwords) == set(late.passwords) == {""}
    assert not stored.exists() and SECRET not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("url", "given"),
    [
        ("https://github.com/a/b", True),
        ("https://git.corp.invalid/c", True),
        ("http://github.com/a/b", False),
        ("https://github.com.evil.invalid/a", False),
        ("https://git.corp.invalid:8443/c", False),
    ],
)
def test_which_hosts_the_token_is_for(url, given):
    """`git credential` answers from its configuration, and reaches no host."""
    options = source.Token(SECRET, "git@git.corp.invalid:a/b").options
    variables = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0", source.TOKEN: SECRET}
    assert (
        SECRET in sh("git", *options, "credential", "fill", input=f"url={url}\n", env=variables, check=False)
    ) == given
