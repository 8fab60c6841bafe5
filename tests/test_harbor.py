"""A Harbor task has our network, variables and toolchains, and its folder holds just the last export."""

import json
import os
import shutil
import tomllib

import pytest

from engine import tagged
from support import OFFLINE, base_image, sh, write_files
from tribranch.errors import UsageError
from tribranch.formats import harbor_folder, harbor_image, swebench_export
from tribranch.formats.export import export_tasks
from tribranch.formats.harbor_toolchains import Toolchains
from tribranch.sandbox.backends import host
from tribranch.sandbox.base import Layout
from tribranch.settings import Settings
from tribranch.task.runtime import Limits, Runtime
from tribranch.task.suite import Suite
from tribranch.task.task import Task, Trees

pytestmark = pytest.mark.anyio
ONE_LINE = {"CITY": "Zürich 😀", "QUOTES": "\"a\" 'b' `c`\t#", "PRICE": "$5 ${HOME} \\$ \\", "EMPTY": ""}
FOR_TOML = {"LINES_OF_TEXT": "a\r\nb\n", "odd.name": "${HOME}"}
AS_HARBOR_READS_IT = """
import json, sys
from harbor.models.task.config import VerifierEnvironmentMode
from harbor.models.task.task import Task
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, VerifierConfig
from harbor.trial.network_policy import resolve_trial_network_plan
from harbor.utils.env import resolve_env_vars
config = Task(sys.argv[1]).config
def modes(hosts):
    trial = AgentConfig(), EnvironmentConfig(extra_allowed_hosts=hosts), VerifierConfig()
    plan = resolve_trial_network_plan(config, *trial, None, verifier_mode=VerifierEnvironmentMode.SHARED)
    return [policy.network_mode.value for policy in (plan.agent_env_baseline, plan.agent_phase, plan.verifier_phase)]
print(json.dumps([modes([]), modes(["installer.invalid"]), resolve_env_vars(config.environment.env)]))
"""


async def exported(project, **settings):
    env = project.load(**settings)
    done = await export_tasks("harbor", env, env.tasks(), project.path / "out")
    assert done.written == 1, done.losses
    return project.path / "out/shapes"


def earlier_export(output, task):
    files = {"task.toml": f'{harbor_folder.MARK}[metadata]\ntribranch_id = "{task}"\n', "instruction.md": "-"}
    write_files(output / task, files | {"environment/engine/src/a.py": "", "tests/trees.tar": ""})


async def test_an_export_is_closed_has_its_toolchain_and_replaces_the_last(project, tmp_path):
    write_files(tmp_path / "kit", {"bin/prepare": "#!/bin/sh\n"})
    earlier_export(project.path / "out", "shapes")
    earlier_export(project.path / "out", "held-out")
    write_files(project.path / "out/shapes", {"tests/notes.txt": "mine"})
    task = await exported(project, toolchains=[str(tmp_path / "kit")])
    configuration = tomllib.loads((task / "task.toml").read_text())
    modes = [configuration[table]["network_mode"] for table in ("environment", "agent", "verifier")]
    assert modes == ["no-network"] * 3
    assert (task / "environment/toolchains/0/bin/prepare").exists()
    assert f'ENV PATH="{tmp_path}/kit/bin:' in (task / "environment/Dockerfile").read_text()
    assert os.listdir(project.path / "out") == ["shapes"]
    assert (task / "tests/notes.txt").exists() and not (task / "environment/engine/src/a.py").exists()


async def test_harbor_reads_the_network_and_the_variables_as_we_mean_them(project, peer):
    task = await exported(project, variables=FOR_TOML)
    read = sh(
        *OFFLINE, peer("harbor"), "-c", AS_HARBOR_READS_IT, task, env=os.environ | {"HARBOR_TELEMETRY": "0"}
    )
    assert json.loads(read) == [["no-network"] * 3, ["allowlist", "no-network", "no-network"], FOR_TOML]


@pytest.mark.slow
def test_docker_reads_each_variable_as_it_was_written():
    runtime = Runtime(variables=ONE_LINE | FOR_TOML | {"PATH": "/extra:$PATH"})
    steps = harbor_image.steps(Layout("/work", runtime, Limits.of(Settings())), [])
    lines = [line for line in steps.split("\n") if line.startswith("ENV ")]
    with tagged() as image:
        sh("docker", "build", "-qt", image, "-", input="\n".join([f"FROM {base_image()}", *lines]))
        entries = json.loads(sh("docker", "inspect", "--format={{json .Config.Env}}", image))
    found = dict(entry.split("=", 1) for entry in entries)
    assert found.items() >= (ONE_LINE | {"PYTHONHASHSEED": "0"}).items()
    assert found["PATH"].startswith("/extra:/work/.venv/bin:") and found["PATH"].endswith(":/bin")


def test_an_images_own_copies_of_the_repository_give_way_to_the_workspace(tmp_path):
    write_files(tmp_path, {"test bed/a.py": "fixed", "old.git/HEAD": "", "work/a.py": "broken"})
    copies = {f"{tmp_path}/test bed": ".", f"{tmp_path}/old.git": None, f"{tmp_path}/absent/a": "a"}
    layout = Layout(f"{tmp_path}/work", Runtime(), Limits.of(Settings()), copies=copies)
    for line in harbor_image.steps(layout, []).splitlines():
        if line.startswith("RUN if"):
            sh("sh", "-c", line.removeprefix("RUN "))
    assert sorted(os.listdir(tmp_path)) == ["test bed", "work"]
    assert (tmp_path / "test bed/a.py").read_text() == "broken"


def test_a_swebench_script_sets_the_same_variables():
    variables = ONE_LINE | {"LINES_OF_TEXT": "a\nb", "PATH": "/$extra:$PATH"}
    listing = sh("bash", "-c", swebench_export._exports(variables) + "env -0", env={"PATH": "/usr/bin"})
    found = dict(entry.split("=", 1) for entry in listing.split("\0")[:-1])
    assert found.items() >= (variables | {"PATH": "/$extra:/usr/bin"}).items()


def test_only_what_an_export_wrote_is_removed(tmp_path):
    output = tmp_path / "out"
    for task in ("kept", "stale", "annotated"):
        earlier_export(output, task)
    earlier_export(tmp_path, "linked")
    (output / "linked").symlink_to(tmp_path / "linked")
    shutil.copytree(output / "stale", output / "variant")
    write_files(output, {"annotated/tests/notes.txt": "mine", "theirs/task.toml": "", "README": ""})
    assert harbor_folder.remove_all_but(output, {"kept"}) == ["annotated", "stale"]
    assert sorted(path.parent.name for path in output.glob("*/task.toml")) == [
        "kept",
        "linked",
        "theirs",
        "variant",
    ]
    assert [path.name for path in (output / "annotated").rglob("*")] == ["tests", "notes.txt"]
    assert not (output / "stale").exists()
    with pytest.raises(UsageError, match="not from an earlier export"):
        harbor_folder.check_free(output, "theirs")


def test_a_toolchain_is_carried_without_the_project_or_a_key(tmp_path):
    kit = tmp_path / "kit"
    write_files(
        kit, {"bin/tool": "", "credentials": "key", "project/tasks/a.toml": "", "out/a/task.toml": ""}
    )
    (kit / "credentials").chmod(0o600)
    toolchains = Toolchains(Settings.load(kit / "project"), kit / "out", tmp_path / "scratch")
    toolchains.write([kit], tmp_path / "carried")
    assert [path.name for path in (tmp_path / "carried").rglob("*") if path.is_file()] == ["tool"]
    assert "credentials" in toolchains.losses[0]


@pytest.mark.parametrize(
    ("setup", "files", "dockerfile", "carried", "lacks"),
    [
        ("pip install .", [], "", [], 0),
        ("make", ["go.mod"], "", ["go"], 0),
        ("npm ci", [], "# RUN apt-get install nodejs", [], 1),
        ("npm ci", [], "RUN apt-get install nodejs", [], 0),
    ],
)
def test_the_users_own_toolchain_goes_with_the_tasks_that_use_it(
    tmp_path, monkeypatch, setup, files, dockerfile, carried, lacks
):
    monkeypatch.setattr(host, "installed_toolchains", lambda: {"go": tmp_path / "go"})
    suites = (Suite(test_files=("test_a.py",)),)
    task = Task(id="a", prompt="", trees=Trees("", "", ""), suites=suites, runtime=Runtime(setup=setup))
    folders, losses = Toolchains(Settings(), tmp_path, tmp_path).of(task, files, dockerfile)
    assert ([folder.name for folder in folders], len(losses)) == (carried, lacks)
