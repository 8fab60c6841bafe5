"""A runtime's tools: the version that inference chooses, and fetching one that the sandbox lacks."""

import json
import shutil

import pytest

from support import FIX, attempt, need, repository, sh
from tribranch import TaskError, languages
from tribranch.repo.mirror import Mirror
from tribranch.runtime import tools
from tribranch.task.task import Trees

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("language", "files", "allowed"),
    [
        ("go", {"go.mod": "module a\r\n\r\ngo 1.22.3\r\n"}, {"go": ">=1.22.3"}),
        ("javascript", {".nvmrc": "\ufeffv22.11.0\r\n"}, {"node": "==22.*"}),
        (
            "javascript",
            {"package.json": json.dumps({"engines": {"node": "^21.7 || >=23.1 <26"}})},
            {"node": ">=22"},
        ),
        ("javascript", {".nvmrc": "lts/*"}, {"node": ">=18"}),
        ("rust", {"rust-toolchain.toml": '[toolchain]\nchannel = "1.75.0"'}, {"rust": "==1.75.*", "cc": ""}),
        (
            "rust",
            {"rust-toolchain": "stable\n", "Cargo.toml": '[package]\nrust-version = "1.70"'},
            {"rust": ">=1.70", "cc": ""},
        ),
        (
            "java",
            {"pom.xml": "<maven.compiler.release>19</maven.compiler.release>"},
            {"java": ">=21", "maven": ""},
        ),
        ("java", {"build.gradle": "sourceCompatibility = '1.8'"}, {"java": ">=8", "gradle": ">=8"}),
        (
            "c",
            {"CMakeLists.txt": "CMAKE_MINIMUM_REQUIRED(VERSION 3.28...4.0)"},
            {"cc": "", "cmake": ">=3.28", "make": ""},
        ),
    ],
)
def test_the_repository_says_which_versions_it_allows(tmp_path, language, files, allowed):
    mirror = Mirror(str(repository(tmp_path / "repo", files)))
    assert (
        languages.NAMED[language].ecosystem()(mirror, Trees(*mirror.pin("main") * 3), []).tools() == allowed
    )


def test_the_sandboxes_own_version_is_chosen_if_it_is_allowed(env):
    need(shutil.which("node"), "node is not installed")
    own = sh("node", "--version").removeprefix("v").partition(".")[0]
    backend, layout = env.workspaces.backend, env.workspaces.layout(None)
    chosen = [tools.chosen(backend, layout, {"node": allowed})["node"] for allowed in (">=8", "==998.*")]
    assert chosen == [own, "998"]


async def test_an_unknown_tool_is_named(project):
    env = project.write({"runtimes/r.toml": 'tools = { nodejs = "20" }'}).load(runtime="r")
    with pytest.raises(TaskError, match="Did you mean 'node'"):
        await attempt(env, "true")


@pytest.mark.slow
async def test_a_version_that_the_sandbox_lacks_is_fetched_for_the_agent_and_the_tests(project, backend):
    env = project.write({"runtimes/r.toml": 'tools = { make = "4.2" }'}).load(runtime="r", **backend)
    has_it = "make --version | grep -F 'Make 4.2'"
    options = {"test_command": f"{has_it} && python -m pytest {{test_files}}"}
    assert (await attempt(env, f"{has_it}\n{FIX}", options=options)).reward == 1
