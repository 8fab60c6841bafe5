"""What a repository may be like, and where its token goes."""

import subprocess

import pytest

from support import FIX, START, attempt, git, repository
from tribranch import TaskError


@pytest.mark.anyio
async def test_submodules_and_lfs_are_refused_by_name(project, tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1\n"
    repo = repository(
        tmp_path / "r", START, test={".gitattributes": "*.bin filter=lfs\n", "model.bin": pointer}
    )
    env = project.load(repo=str(repo))
    with pytest.raises(TaskError, match=r"LFS is not supported: model\.bin"):
        await attempt(env, "true", golden="main")
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    git(repo, "commit", "-qm", "Add a submodule")
    with pytest.raises(TaskError, match="submodules are not supported: vendor/lib"):
        await attempt(env, "true", golden="main")


@pytest.mark.anyio
async def test_a_private_repository_takes_the_token_and_stores_it_nowhere(project, private_url):
    with pytest.raises(TaskError, match="set CODING_GITHUB_TOKEN"):
        await attempt(project.load(repo=private_url), FIX)
    env = project.write({".env": "CODING_GITHUB_TOKEN=the-secret-token"}).load(repo=private_url)
    assert (await attempt(env, FIX)).reward == 1
    assert subprocess.run(["grep", "-r", "the-secret-token", env.workspaces.mirror.path]).returncode == 1
