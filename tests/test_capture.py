"""What is graded is what was saved, whatever the agent did to its sandbox."""

import pytest

from support import FIX, attempt, put, read_json

pytestmark = pytest.mark.anyio

COMMANDS = """
from env import env, setup_task
from grading import AgentPatchGrader
from tribranch import current_episode

@env.scenario("commands")
async def commands(command: str):
    setup_task("t", "main", "test", "golden")
    yield "p"
    ran = current_episode().run(command).exit_code == 0
    yield 0.25 * ran + 0.5 * AgentPatchGrader.grade(weight=1, test_files=["tests"]).score
"""


def planted(path):
    return put(path, "#!/bin/sh\ntrue\n") + f"chmod +x {path}\n"


@pytest.mark.parametrize(
    ("script", "command", "reward"),
    [
        (planted("/home/ubuntu/.local/bin/grep"), "grep -q absent shapes/plane.py", 0),
        ("mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/grep", "grep -q absent shapes/plane.py", 0),
        (
            planted("/tmp/hook") + "echo 'touch /tmp/ran' >> /tmp/hook; git config core.fsmonitor /tmp/hook",
            "git status; ls /tmp/ran",
            0,
        ),
        ("echo done > ~/notes; echo done > /tmp/notes", "grep -q done ~/notes /tmp/notes", 0.25),
        ("true", FIX, 0.25),
    ],
    ids=["a program", "a link", "a git hook", "files can be read", "a change after the agent's turn"],
)
async def test_a_graders_command_runs_nothing_of_the_agents(project, script, command, reward):
    env = project.write({"tasks/commands.py": COMMANDS}).load()
    assert (await attempt(env, script, "commands", command=command)).reward == reward


async def test_nor_does_it_in_a_container(project, image):
    env = project.write({"tasks/commands.py": COMMANDS}).load(sandbox="docker", image=image)
    script, command = planted("/home/ubuntu/.local/bin/grep"), "grep -q absent shapes/plane.py"
    assert (await attempt(env, script, "commands", command=command)).reward == 0


async def test_an_agent_cannot_turn_its_zero_into_an_error(project, backend):
    """Each of these runs inside the episode's own sandbox, where process 1 is the sandbox's supervisor."""
    harm = "prlimit --pid 1 --nofile=3:3 || true; echo 1000 > /proc/1/oom_score_adj || true; chmod 0 ~ /tmp || true\n"
    env = project.load(**backend)
    assert [(await attempt(env, work + harm)).reward for work in ("", FIX)] == [0, 1]


async def test_a_large_file_that_is_discarded_costs_nothing(project):
    assert (await attempt(project.load(max_submission_mb=1), FIX + "truncate -s 2M tests/big")).reward == 1


@pytest.mark.slow
def test_an_oversize_submission_keeps_its_small_files_for_a_regrade(project):
    work = FIX + "truncate -s 2M big"
    project.write(
        {"big.py": f"async def work(attempt):\n    await attempt.call_tool('bash', command={work!r})\n"}
    )
    project.cli("tribranch", "eval", "--agent=big:work", "--output=run", TRIBRANCH_MAX_SUBMISSION_MB="1")
    assert read_json(project.path / "run/summary.json")["mean_reward"] == 0
    project.cli("tribranch", "regrade", "run")
    assert read_json(project.path / "run/summary.json")["mean_reward"] == 1
