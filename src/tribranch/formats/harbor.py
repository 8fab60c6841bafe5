"""Harbor task directories. Their verifier is our own grader, so the rules are the same code.

The agent's image gets the baseline as one commit. The test and golden trees arrive with tests/,
which Harbor uploads only after the agent has finished.
"""

import json
import shlex
import tarfile
from pathlib import Path
from typing import Any

import tomli_w

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.base.text import some
from tribranch.errors import TaskError
from tribranch.formats import harbor_folder, harbor_image
from tribranch.formats.harbor_toolchains import Toolchains
from tribranch.image import runtimes
from tribranch.image.build import image_settings
from tribranch.project.environment import Environment
from tribranch.project.packaging import write_engine
from tribranch.repo import patches
from tribranch.repo.pack import pack
from tribranch.runtime import services
from tribranch.sandbox.backends.images import as_archive
from tribranch.sandbox.base import AGENT_UID, Layout
from tribranch.sandbox.toolchain import toolchain
from tribranch.settings import Settings
from tribranch.task.service import told
from tribranch.task.task import Task
from tribranch.verify.other_packages import guarding
from tribranch.verify.suites import telling
from tribranch.verify.verifier import Verifier

LOSSES = (
    "The verifier shares the agent's container. Its rules hold only while the agent is not root, as task.toml asks.",
)
_TEST = """#!/bin/bash
cd /srv/tribranch && exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 \\
  XDG_CACHE_HOME=/srv/tribranch/cache PYTHONPATH=engine/src venv/bin/python -m tribranch.formats.harbor_inside verify
"""


class Exporter:
    """One export to one folder."""

    def __init__(self, env: Environment, output: Path, base_image: str | None, scratch: Path) -> None:
        self._env = env
        self._output = output
        self._base_image = base_image
        self._toolchains = Toolchains(env.settings, output, scratch)
        self._written: set[str] = set()

    def write(self, task: Task) -> list[str]:
        """Returns what the task lacks. One that is invalid raises."""
        harbor_folder.check_free(self._output, task.id)
        env = self._env
        trees = task.trees
        head = toolchain(env.settings.root, self._image_of(task))
        every = Verifier.all_of(env.workspaces, task)
        verifiers = telling(every)
        workspaces = verifiers[0].workspaces
        layout = workspaces.layout(trees.baseline)
        toolchains: list[Path] = []
        losses: list[str] = []
        if workspaces.backend.abilities.shows_host:
            toolchains, losses = self._toolchains.of(task, workspaces.mirror.tree(trees.baseline), head)
        if "." in layout.copies.values():
            losses.append("what its image has compiled or installed inside its own copy of the repository")
        graded = (*(verifier.suite for verifier in every), *guarding(workspaces, task))
        suites = [suite.model_dump(mode="json") for suite in graded]
        texts = {
            "instruction.md": told(env.make_prompt(task.prompt), task.runtime.services),
            "task.toml": harbor_folder.MARK + tomli_w.dumps(_configuration(task, env.settings, layout)),
            "environment/Dockerfile": head + harbor_image.steps(layout, toolchains),
            "tests/test.sh": _TEST,
            "tests/suites.json": json.dumps(suites, indent=2),
            "solution/solve.sh": f"#!/bin/bash\ncd {shlex.quote(layout.workdir)} && "
            "git -c safe.directory='*' apply --whitespace=nowarn /solution/golden.patch\n",
        }
        with cache.scratch() as draft:
            for name, text in texts.items():
                (draft / name).parent.mkdir(exist_ok=True)
                (draft / name).write_text(text, encoding="utf-8")
                (draft / name).chmod(0o755 if name.endswith(".sh") else 0o644)
            golden = patches.diff(workspaces.mirror, trees.baseline, verifiers[0].golden.changes)
            (draft / "solution/golden.patch").write_bytes(golden)
            write_engine(draft / "environment/engine", with_template=False)
            self._toolchains.write(toolchains, draft / "environment/toolchains")
            _pack(env, task, {"baseline": trees.baseline}, draft / "environment/baseline.tar")
            _pack(env, task, vars(trees), draft / "tests/trees.tar")
            harbor_folder.place(draft, self._output, task.id)
        self._written.add(task.id)
        return losses

    def finish(self) -> list[str]:
        """Leave the folder with no task but those of this export. Returns what all of them lack."""
        if removed := harbor_folder.remove_all_but(self._output, self._written):
            log.info("Removed the tasks of an earlier export.", tasks=some(removed))
        return [*LOSSES, *self._toolchains.losses]

    def _image_of(self, task: Task) -> str | None:
        image = task.runtime.image
        if image and not as_archive(image, self._env.settings.root):
            return image.removeprefix("docker://")
        if image and not self._base_image:
            raise TaskError(f"its image, {image}, is a file. Push it, and name it with --base-image")
        return self._base_image


def _configuration(task: Task, settings: Settings, layout: Layout) -> dict[str, Any]:
    """task.toml.

    The environment's network holds between the phases, when a process that the agent left could use it. Each phase
    has its own too, so that a host which is opened for an agent's installer stays closed to the agent and the tests.
    """
    network = {"network_mode": "public" if settings.network else "no-network"}
    suites = (*task.suites, *(guard.suite for guard in task.guards))
    seconds = sum(5 * (suite.timeout or settings.test_timeout) for suite in suites)
    environment = {"build_timeout_sec": settings.setup_timeout, "workdir": settings.workdir, **network}
    if task.runtime.services:
        environment["healthcheck"] = {"command": services.CONTROL, "timeout_sec": 180}
    if variables := harbor_image.other_variables(layout):
        environment["env"] = variables
    return {
        "schema_version": "1.4",
        "metadata": {"tribranch_id": task.id},
        "agent": {"user": AGENT_UID, "timeout_sec": 3600, **network},
        "verifier": {"user": "root", "timeout_sec": seconds, **network},
        "environment": environment,
    }


def _pack(env: Environment, task: Task, commits: dict[str, str], archive: Path) -> None:
    """A mirror of just these trees, each as a commit with no parent, and the task's runtime."""
    with cache.scratch() as folder:
        pack(env.repositories.mirror(task.repo), folder, commits)
        (folder / "runtime.json").write_text(task.runtime.model_dump_json(), encoding="utf-8")
        if "golden" not in commits:
            runtimes.send_interpreter(task.runtime, folder / runtimes.FOLDER)
        (folder / "settings.json").write_text(image_settings(env.settings), encoding="utf-8")
        with tarfile.open(archive, "w") as packer:
            packer.add(folder, ".", filter=_anonymous)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member
