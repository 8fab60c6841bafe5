"""Which agent a name means, and the digest by which a run knows it again."""

import anyio
import pytest

from support import Project
from tribranch.agents import resolve
from tribranch.agents.config import AgentConfig
from tribranch.agents.programs import Program
from tribranch.runs.sameness import describe_agent


class Later(Program):
    timeout: int = 0


@pytest.mark.parametrize("kind", [Program, Later])
def test_a_programs_digest_is_the_one_that_stored_runs_hold(kind):
    assert kind(command="true").digest() == "4d9c461ce0a004f9c0e47442791004ce"
    full = kind(command="true 'é'", variables={"A": "b"}, mounts=("/etc/hostname",), api="chat")
    assert full.digest("abc") == "e79b798eed5d92183da855cdcb22f297"


def test_a_later_field_counts_once_it_is_set():
    assert Later(command="true", timeout=1).digest() != Later(command="true").digest()


def test_each_of_two_projects_has_its_own_agent(tmp_path):
    envs = {}
    for word in ("one", "two"):
        source = f"async def solve(attempt):\n    return {word!r}\n"
        envs[word] = Project(tmp_path / word).write({"mine.py": source}).load()
    config = AgentConfig(name="mine:solve")
    for word, env in envs.items():
        assert anyio.run(resolve(config, env), None) == word
    assert describe_agent(envs["one"], config, None) != describe_agent(envs["two"], config, None)
