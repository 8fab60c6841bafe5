"""Harbor task directories. Their verifier is our own grader, so the rules are the same code.

The agent's image gets the baseline as one commit. The test and golden trees arrive with tests/,
which Harbor uploads only after the agent has finished.
"""

import json
import shlex
import shutil
import tarfile
from pathlib import Path

import tomli_w

from tribranch.base import cache
from tribranch.base.output import folder_name
from tribranch.base.text import read_text
from tribranch.errors import UsageError
from tribranch.image import runtimes
from tribranch.image.build import image_settings
from tribranch.project.environment import Environment
from tribranch.project.packaging import write_engine
from tribranch.repo import patches
from tribranch.repo.pack import pack
from tribranch.sandbox.base import AGENT_UID, TOOLS
from tribranch.sandbox.toolchain import toolchain
from tribranch.task.task import Task
from tribranch.verify.verifier import Verifier

LOSSES = (
    "Harbor's agents call their model from inside the container, so the tasks keep its default of an open network.",
    "The verifier shares the agent's container. Its rules hold only while the agent is not root, as task.toml asks.",
)
_MARK = "# Exported by Tribranch.\n"
_DOCKERFILE = """
RUN mkdir -m 700 /srv/tribranch
WORKDIR /srv/tribranch
COPY engine/pyproject.toml engine/constraints.txt engine/
RUN python3 -m venv venv && venv/bin/pip install -q --no-cache-dir -c engine/constraints.txt uv \\
    && venv/bin/uv pip install -qn -p venv -c engine/constraints.txt -r engine/pyproject.toml
COPY engine/src engine/src
COPY baseline.tar ./
RUN mkdir repo && tar -xf baseline.tar -C repo && rm baseline.tar \\
    && PYTHONPATH=engine/src venv/bin/python -m tribranch.formats.harbor_inside prepare
ENV PATH={path}:$PATH UV_NO_SYNC=1{variables}
WORKDIR {workdir}
"""
_TEST = """#!/bin/bash
cd /srv/tribranch && exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 \\
  XDG_CACHE_HOME=/srv/tribranch/cache PYTHONPATH=engine/src venv/bin/python -m tribranch.formats.harbor_inside verify
"""


def write_task(env: Environment, task: Task, output: Path, base_image: str | None) -> None:
    target = output / folder_name(task.id)
    if target.exists() and not (
        (target / "task.toml").exists() and read_text(target / "task.toml").startswith(_MARK)
    ):
        raise UsageError(f"{target} exists, and is not from an earlier export. Name another --output.")
    settings, mirror, trees = env.settings, env.repositories.mirror(task.repo), task.trees
    golden = Verifier.all_of(env.workspaces, task)[0].golden
    seconds = sum(5 * (suite.timeout or settings.test_timeout) for suite in task.suites)
    path = ":".join(
        [*(f"{settings.workdir}/{kept}" for kept in (".venv/bin", "node_modules/.bin")), f"{TOOLS}/bin"]
    )
    variables = "".join(
        f" {name}={_quoted(name, value, path)}"
        for name, value in task.runtime.variables.items()
        if name.isidentifier()
    )
    configuration = {
        "schema_version": "1.4",
        "metadata": {"tribranch_id": task.id},
        "agent": {"user": AGENT_UID, "timeout_sec": 3600},
        "verifier": {"user": "root", "timeout_sec": seconds},
        "environment": {"build_timeout_sec": settings.setup_timeout, "workdir": settings.workdir},
    }
    texts = {
        "instruction.md": env.make_prompt(task.prompt),
        "task.toml": _MARK + tomli_w.dumps(configuration),
        "environment/Dockerfile": toolchain(settings.root, task.runtime.image or base_image)
        + _DOCKERFILE.format(path=json.dumps(path), variables=variables, workdir=settings.workdir),
        "tests/test.sh": _TEST,
        "tests/suites.json": json.dumps([suite.model_dump(mode="json") for suite in task.suites], indent=2),
        "solution/solve.sh": f"#!/bin/bash\ncd {shlex.quote(settings.workdir)} && "
        "git -c safe.directory='*' apply --whitespace=nowarn /solution/golden.patch\n",
    }
    with cache.scratch() as draft:
        for name, text in texts.items():
            (draft / "task" / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / "task" / name).write_text(text, encoding="utf-8")
            (draft / "task" / name).chmod(0o755 if name.endswith(".sh") else 0o644)
        (draft / "task/solution/golden.patch").write_bytes(
            patches.diff(mirror, trees.baseline, golden.changes)
        )
        write_engine(draft / "task/environment/engine", with_template=False)
        _pack(env, task, {"baseline": trees.baseline}, draft / "task/environment/baseline.tar")
        _pack(env, task, vars(trees), draft / "task/tests/trees.tar")
        output.mkdir(parents=True, exist_ok=True)
        cache.remove(target)
        shutil.move(draft / "task", target)


def _quoted(name: str, value: str, path: str) -> str:
    """A value for ENV. As in a sandbox, only `$PATH` in PATH is expanded: to `path`, then the image's own."""
    text = json.dumps(value).replace("$", "\\$")
    return text.replace("\\$PATH", json.dumps(path)[1:-1] + ":${PATH}") if name == "PATH" else text


def _pack(env: Environment, task: Task, commits: dict[str, str], archive: Path) -> None:
    """A mirror of just these trees, each as a commit with no parent, and the task's runtime."""
    with cache.scratch() as folder:
        pack(env.repositories.mirror(task.repo), folder, commits)
        (folder / "runtime.json").write_text(task.runtime.model_dump_json(), encoding="utf-8")
        if "golden" not in commits:
            runtimes.send_python(task.runtime, folder / runtimes.FOLDER)
        (folder / "settings.json").write_text(image_settings(env.settings))
        with tarfile.open(archive, "w") as packer:
            packer.add(folder, ".", filter=_anonymous)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member
