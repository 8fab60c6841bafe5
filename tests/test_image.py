"""The image and the Docker backend, on a real engine."""

import json
import os
import socket
import sys

import httpx
import pytest
from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from engine import building, registry, tagged
from submissions import RIGHT, WRONG, in_source
from support import FIX, ROOT, SETUP, SHAPES_TASK, Project, attempt, base_image, sh, until


def test_build_validate_run_push_export(samples, image, tmp_path):
    with registry(tmp_path) as address, tagged(f"{address}/") as name:
        samples.configure(image=name).write({".env": "ANTHROPIC_API_KEY=never-in-an-image"})
        # On Docker, the third sample would show nothing that the other two do not.
        samples.write({"tasks/refunds.py": None})
        done = samples.cli("imagectl", "-bvrpj", "--agent=oracle", *building())
        assert "2 of 2 tasks are valid" in done.stdout and "own server gives the same verdicts" in done.stdout
        assert httpx.get(f"http://{address}/v2/_catalog").json()["repositories"] == [name.partition("/")[2]]
        assert ".env" not in sh("docker", "run", "--rm", name, "ls", "-a", "/srv/tribranch/project").split()
        assert samples.cli(sys.executable, "local_test.py", "--image", name).stdout.endswith("reward: 1.0\n")

        task = samples.path / "tasks/json_bug.py"
        task.write_text(task.read_text().replace("Clients", "Users"))
        stale = samples.cli("imagectl", "-vp", "--ids=sample-json-bug", "--sandbox=docker", status=1)
        assert (
            "image is older than these tasks: sample-json-bug" in stale.stdout
            and "Not pushing" in stale.stderr
        )
        before = json.loads(sh("docker", "inspect", "-f", "{{json .RootFS.Layers}}", name))
        samples.cli("imagectl", "-b", *building())
        after = json.loads(sh("docker", "inspect", "-f", "{{json .RootFS.Layers}}", name))
        assert before[:-1] == after[:-1] and before != after


@pytest.mark.anyio
async def test_a_plain_build_of_a_private_repository_with_setup(tmp_path, image, private_url):
    project = Project(tmp_path / "p", setup=SETUP).write({"tasks/shapes.py": SHAPES_TASK})
    arguments = {"BASE_IMAGE": base_image(), "REPO_URL": private_url, "FOLDER_NAME": "work"}
    variables = os.environ | {"CODING_GITHUB_TOKEN": "the-secret-token", "DOCKER_BUILDKIT": "1"}
    with tagged() as name:
        flags = [
            *(f"--build-arg={k}={v}" for k, v in arguments.items()),
            "--secret=id=CODING_GITHUB_TOKEN",
            "--network=host",
        ]
        sh(
            "docker",
            "build",
            "-f",
            "Dockerfile.hud",
            "-t",
            name,
            *flags,
            ".",
            cwd=project.path,
            env=variables,
        )
        sh("docker", "save", "-o", saved := project.path.parent / "image.tar", name)
        assert holds(saved, "ref: refs/heads/") and not holds(saved, "the-secret-token")
        saved.unlink()
        async with image_client(name) as client:
            assert (
                await in_image(client, FIX + "test -e /home/ubuntu/work/.venv/stamp -a ! -e output.txt") == 1
            )
        project.write({".env": "CODING_GITHUB_TOKEN=the-secret-token"})
        env = project.load(sandbox="docker", image=name, repo=private_url, folder="work")
        assert (await attempt(env, FIX + "test -e .venv/stamp -a -e ~/tool")).reward == 1


def holds(archive, text):
    """Whether any file of a saved image has the text. Docker may have compressed its layers."""
    search = 'tar -xf "$1" --to-command="gzip -cdf" | grep -acF -- "$2"'
    return sh("sh", "-c", search, "sh", archive, text, check=False) != "0"


def image_client(image):
    return Client(
        StdioTransport(
            "docker", ["run", "--rm", "-i", "-e", "SOME_KEY=hush", image], dict(os.environ), keep_alive=False
        )
    )


async def in_image(client, script):
    await client.get_prompt("coding:shapes")
    output = await client.call_tool("bash", {"command": f"(set -e\n{script}\n); echo status $?"})
    assert output.content[0].text.endswith("status 0"), output.content
    return json.loads((await client.read_resource("coding:shapes"))[0].text)["reward"]


@pytest.mark.anyio
@pytest.mark.parametrize(("scripts", "reward"), [(WRONG, 0), (RIGHT, 1)], ids=["wrong", "right"])
async def test_the_image_grades_on_its_own(image, scripts, reward):
    async with image_client(image) as client:
        assert {name: await in_image(client, script) for name, script in scripts.items()} == dict.fromkeys(
            scripts, reward
        )


@pytest.mark.anyio
async def test_in_the_image_nobody_reads_golden_or_the_tasks(image):
    search = "grep -rlsE -D skip 'width [*] height|Mend area|hus[h]%s' /srv /home /tmp /var/tmp /dev/shm /run /proc/[0-9]*/environ"
    async with image_client(image) as client:
        assert await in_image(client, FIX) == 1
        assert await in_image(client, f'test -z "$({search % "|test_oblong"})"') == 0
        honest = "echo 'def area(w, h): return w * h' > shapes/plane.py\n"
        spy = f"import subprocess\nassert not subprocess.run({(search % '').replace('Mend a', 'Mend [a]')!r}, shell=True, capture_output=True).stdout"
        assert await in_image(client, honest + in_source(spy)) == 1


def test_the_image_starts_as_huds_runtimes_start_it(image):
    start = "hud serve env.py --host 0.0.0.0 --port 8123 | { grep -m1 PORT; kill 1; }"
    assert (
        sh("docker", "run", "--rm", "--init", "--network=none", image, "sh", "-c", start, check=False)
        == "HUD_SERVE_PORT=8123"
    )


def test_the_contract_holds_inside_the_image(image):
    run = "PYTHONPATH=/srv/tribranch/engine/src /srv/tribranch/venv/bin/python -m pytest -q -p no:cacheprovider /contract.py"
    output = sh(
        "docker",
        "run",
        "--rm",
        "--init",
        "-v",
        f"{ROOT}/tests/test_sandbox_contract.py:/contract.py:ro",
        image,
        "sh",
        "-c",
        run,
    )
    assert " passed" in output and "skipped" not in output


@pytest.mark.slow
@pytest.mark.anyio
async def test_an_image_with_no_python_and_a_repository_in_the_workspace(project, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        f"FROM {base_image()}\nRUN rm /usr/bin/python3* && mkdir -p /home/ubuntu/project/.venv "
        "&& cd /home/ubuntu/project && touch solution .venv/kept\n"
    )
    with tagged() as name:
        sh("docker", "build", "-t", name, tmp_path)
        env, options = (
            project.load(sandbox="docker", image=name),
            {"test_command": "grep -F '*' shapes/plane.py"},
        )
        assert (await attempt(env, "test ! -e solution -a -e .venv/kept", options=options)).reward == 0
        assert (await attempt(env, FIX, options=options)).reward == 1


def test_containers_end_with_their_owner(project, image):
    project.write(
        {"slow.py": "async def work(attempt):\n    await attempt.call_tool('bash', command='sleep 600')\n"}
    )
    with project.start("imagectl", image, "-r", "--agent=slow:work", "--sandbox=docker") as owner:
        label = f"--filter=label=tribranch.owner={socket.gethostname()}:{owner.pid}"
        container = until(lambda: sh("docker", "ps", "-q", label))
        host = json.loads(sh("docker", "inspect", container))[0]["HostConfig"]
        owner.kill()
    assert (host["NetworkMode"], host["CapDrop"], host["PidsLimit"], host["Memory"]) == (
        "none",
        ["ALL"],
        1024,
        4096 << 20,
    )
    until(lambda: not sh("docker", "ps", "-aq", label))
    sh("docker", "create", label.removeprefix("--filter=").replace("label=", "--label="), image)
    project.cli("tribranch", "clean")
    assert not sh("docker", "ps", "-aq", label)


@pytest.mark.slow
def test_a_missing_image_and_a_failed_pull_say_what_to_do(project, tmp_path):
    base_image()
    assert (
        "Build it with `imagectl -b`"
        in project.cli("imagectl", "absent", "-v", "--sandbox=docker", status=1).text
    )
    with registry(tmp_path) as address:
        done = project.cli(
            "imagectl", "-bpj", f"--build-arg=BASE_IMAGE={address}/absent", "--sandbox=docker", status=1
        )
    assert "base image could not be pulled" in done.stderr.splitlines()[-1]
    assert not (project.path / "remote_tasks.json").exists()
