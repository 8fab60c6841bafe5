"""An image as the embedded sandbox's root, and the copies of a repository that such an image holds."""

import json
import shutil
import uuid

import pytest

from engine import registry
from support import FIX, NEW_TESTS, Project, attempt, base_image, git, need, read_json, sh, write_files
from tribranch import SandboxError
from tribranch.sandbox.backends import python

pytestmark = pytest.mark.anyio
PACKAGES = "/opt/miniconda3/envs/testbed/lib/site-packages"
DOCKERFILE = f"""
COPY site-packages {PACKAGES}
COPY repo /testbed
RUN mkdir /answers /opt/miniconda3/envs/testbed/bin && ln -s /usr/bin/python3 /opt/miniconda3/envs/testbed/bin/python \\
    && cp -r /testbed/shapes {PACKAGES}/ && cp /testbed/shapes/plane.py /answers/deleted.py && touch /testbed/shapes/fast.so \\
    && git clone -q --bare /testbed /srv/old.git && echo key > /root/.netrc && install -m 600 /testbed/shapes/plane.py /answers/private
RUN install -dm750 /home/ubuntu && ln -s /answers/nowhere /home/ubuntu/.gitconfig && touch /home/ubuntu/tool && chown -R 1000 /home/ubuntu
RUN rm /answers/deleted.py /usr/bin/setpriv /usr/bin/unshare
ENV PYTHONPATH={PACKAGES} GREETING=hello
"""
LOOK = f"""
echo $GREETING $(ls shapes/fast.so ~/tool); cat /answers/* /root/.netrc /testbed/shapes/plane.py {PACKAGES}/shapes/plane.py
for repo in /testbed /srv/old.git; do git -c safe.directory='*' -C $repo cat-file --batch-all-objects --batch; done
"""


@pytest.mark.slow
async def test_a_swebench_row_and_a_dataset_run_on_their_image_with_no_daemon(tmp_path, shapes):
    """The image was built at the fix, so the answer is in its copy, its history, its packages and a deleted layer."""
    need(shutil.which("skopeo") and shutil.which("umoci"), "skopeo or umoci is not installed")
    sh("git", "clone", "-qb", "golden", shapes, tmp_path / "context/repo")
    shutil.copytree(next(python.cached().glob("lib/*/site-packages")), tmp_path / "context/site-packages")
    write_files(tmp_path / "context", {"Dockerfile": f"FROM {base_image()}{DOCKERFILE}"})
    with registry(tmp_path) as address:
        name = f"{address}/sweb.eval.x86_64.{uuid.uuid4().hex}:latest"
        sh("docker", "build", "-qt", name, tmp_path / "context")
        try:
            sh("docker", "save", "-o", tmp_path / "image.tar", name)
            sh(
                "skopeo",
                "copy",
                "--dest-tls-verify=false",
                f"docker-archive:{tmp_path}/image.tar",
                f"docker://{name}",
            )
            row = {
                "instance_id": "a__shapes-1",
                "base_commit": git(shapes, "rev-parse", "main"),
                "problem_statement": "Mend area().",
                "patch": git(shapes, "diff", "main", "golden") + "\n",
                "test_patch": git(shapes, "diff", "main", "test") + "\n",
                "FAIL_TO_PASS": ["tests/test_new.py::test_oblong"],
                "PASS_TO_PASS": [],
                "image": name,
            }
            project = Project(tmp_path / "project", repo=str(shapes)).write({"rows.jsonl": json.dumps(row)})
            project.cli("tribranch", "import", "swe-bench", "rows.jsonl")
            for sandbox in ("docker", "bwrap"):
                async with project.load(sandbox=sandbox).episode("a__shapes-1") as episode:
                    seen = await episode.call_tool("bash", command=LOOK)
                    assert (
                        seen.startswith("hello /home/ubuntu/tool shapes/fast.so\n")
                        and "width + height" in seen
                        and "width * height" not in seen
                        and "key\n" not in seen
                    )
                    await episode.call_tool("bash", command=FIX)
                    assert (await episode.grade()).reward == 1
                sh("docker", "rmi", name, check=False)
        finally:
            sh("docker", "rmi", name, check=False)

        patch, tests = (
            row["patch"],
            "import os\n" + NEW_TESTS + "def test_root(): assert os.environ['GREETING']",
        )
        project.cli("tribranch", "init-dataset", "-d", "set", "--repo-path", shapes, "--base-image", name)
        project.cli(
            "tribranch",
            "add-task",
            "-d",
            "set",
            "-p",
            "Mend it.",
            "--patch",
            patch,
            "--tests",
            tests,
            "--fail-to-pass",
            "test_oblong",
            "--pass-to-pass",
            "test_root",
        )
        project.cli("tribranch", "run-evals", "-d", "set", "--agent=oracle")
        assert read_json(project.path / "set/runs/oracle/summary.json")["mean_reward"] == 1

    # With the registry gone, its last answer holds. An archive of the same image needs no second unpacking.
    runtime = project.path / "runtimes/image-a__shapes-1.toml"
    assert (await attempt(project.load(), "true", "a__shapes-1")).reward == 0
    runtime.write_text(runtime.read_text().replace(name, "../image.tar"))
    assert "unpacking" not in project.cli("tribranch", "eval", "--agent", "oracle").stderr
    runtime.write_text(runtime.read_text().replace("../image.tar", f"{address}/absent"))
    with pytest.raises(SandboxError, match="Cannot get the image"):
        await attempt(project.load(), "true", "a__shapes-1")
