"""What every backend promises. test_image.py runs this file inside the image too, for `uid`."""

import os
import socket
import threading
import uuid
from dataclasses import replace
from pathlib import Path

import pytest

from tribranch.sandbox import Layout, Stopped, run
from tribranch.sandbox.choose import choose
from tribranch.sandbox.files import Files
from tribranch.sandbox.quotas import host_disk, remote_disk
from tribranch.sandbox.shell import Shell
from tribranch.settings import Settings
from tribranch.task.runtime import Limits, Runtime

WORKDIR = "/home/ubuntu/project"
IN_IMAGE = Path("/srv/tribranch").exists()


@pytest.fixture(params=["uid"] if IN_IMAGE else ["bwrap", "docker", "image", "modal-runc", "modal-runsc"])
def kind(request, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "never-inside")
    name, _, runtime = request.param.partition("-")
    if runtime:
        request.getfixturevalue("modal_on")(runtime)
    image = request.getfixturevalue("image") if name in ("docker", "image") else None
    if name == "image":
        return choose(Settings(sandbox="bwrap"), find_root=lambda: image)
    return choose(Settings(sandbox=name, image=image))


@pytest.fixture
def on_gvisor(request):
    """Its /proc shows less than Linux's, and only Modal's own service can limit it."""
    return request.node.callspec.params["kind"] == "modal-runsc"


@pytest.fixture
def layout(tmp_path, request):
    """Under runc, the processes of the other tests that run as this user count towards the limit."""
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/start.txt").write_text("one\n")
    if os.geteuid() == 0:
        os.chown(tmp_path / "tree/start.txt", 1000, 1000)
    most = 1000 if "modal-runc" in request.node.name else 60
    settings = Settings(max_memory_mb=300, max_processes=most, max_file_mb=8)
    return Layout(WORKDIR, Runtime.of(settings), Limits.of(settings), tmp_path / "tree")


@pytest.fixture
def sandbox(kind, layout):
    with kind.open(layout) as sandbox:
        yield sandbox


def bash(sandbox, script, **options):
    done = run(sandbox, ["bash", "-c", script], timeout=60, **options)
    return done.status, done.stdout.text().strip()


def test_bytes_status_and_streams(sandbox):
    data = bytes(range(256)) * 4096
    done = run(
        sandbox, ["sh", "-c", "cat; echo oops >&2; exit 9"], stdin=data, timeout=60, limit=2 * len(data)
    )
    assert (done.status, done.stdout.data, done.stderr.data) == (9, data, b"oops\n")
    assert run(sandbox, ["no-such-program"], timeout=60).status == 127
    assert run(sandbox, ["sleep", "60"], timeout=0.2).status is None
    assert bash(sandbox, "kill -INT $$; echo ignored") == (130, "")


def test_the_user_is_confined(sandbox, tmp_path, on_gvisor):
    assert bash(sandbox, "id -u; pwd; echo $HOME") == (0, f"1000\n{WORKDIR}\n/home/ubuntu")
    assert "never-inside" not in bash(sandbox, "env; cat /proc/*/environ /proc/*/cmdline")[1]
    powers = bash(sandbox, "grep -E 'CapEff|NoNewPrivs' /proc/self/status | cut -f2")[1].split()
    assert powers == ["0000000000000000", "1"][: 1 if on_gvisor else 2]
    for forbidden in (
        "touch /usr/x",
        "touch /opt/tribranch/x",
        f"ls {tmp_path}",
        "ls /srv/tribranch",
        "cat /etc/shadow",
    ):
        assert bash(sandbox, forbidden)[0] != 0, forbidden


def test_python_has_pytest_and_not_the_engines_packages(sandbox):
    assert bash(sandbox, "pytest --version && python -m pytest --version && uv run pytest --version")[0] == 0
    assert all(
        bash(sandbox, f"python -c 'import {name}'")[0] == 1 for name in ("tribranch", "click", "idna", "h11")
    )


def test_loopback_works_and_is_its_own(kind, sandbox):
    connect = (
        "import socket; s = socket.create_server(('localhost', 0)); socket.create_connection(s.getsockname())"
    )
    assert bash(sandbox, f'python -c "{connect}"')[0] == 0
    if kind.name != "uid":
        with socket.create_server(("127.0.0.1", 0)) as ours:
            assert bash(sandbox, f": >/dev/tcp/127.0.0.1/{ours.getsockname()[1]}")[0] != 0


def test_nothing_carries_over(kind, layout):
    with kind.open(layout) as first:
        assert (
            bash(first, "echo two >> start.txt && touch new ~/new /tmp/new /dev/shm/new && chmod 0 .")[0] == 0
        )
    with kind.open(layout) as second:
        assert bash(second, "cat start.txt; find new ~/new /tmp/new /dev/shm/new")[1] == "one"
    assert (layout.tree / "start.txt").read_text() == "one\n"


def test_a_test_run_and_the_agent_do_not_see_each_other(kind, layout, sandbox):
    bash(sandbox, "echo agent > start.txt; touch /tmp/agents")
    with kind.open(replace(layout, role="tests")) as tests:
        assert bash(tests, "cat start.txt; find /tmp/agents; touch hidden /tmp/hidden")[1] == "one"
    assert bash(sandbox, "cat start.txt; find /tmp/agents hidden /tmp/hidden")[1] == "agent\n/tmp/agents"


def test_processes_can_be_ended_and_the_sandbox_cannot(sandbox):
    shell, marker = Shell(sandbox), uuid.uuid4().hex
    shell.run(f"(exec -a {marker} setsid sleep 600 &) >/dev/null 2>&1", 60, 1000)
    sandbox.end_processes()
    assert marker not in bash(sandbox, "cat /proc/*/cmdline")[1]
    shell.run(
        "for signal in {1..31}; do kill -$signal 1; done; echo exit > /proc/1/fd/0; kill -9 -1 $$", 60, 1000
    )
    assert shell.run("echo alive", 60, 1000).output.text() == "alive\n"
    shell.close()


def test_a_timeout_ends_the_command_and_spares_older_jobs(sandbox):
    shell = Shell(sandbox)
    shell.run("sleep 601 & cd /tmp; A=kept", 60, 1000)
    assert shell.run("(setsid sleep 602 &); sleep 603", 0.5, 1000).status is None
    listing = shell.run(r"echo $PWD $A; cat /proc/*/cmdline | tr '\0' ' '", 60, 100_000).output.text()
    assert listing.startswith("/tmp kept") and "sleep 601" in listing
    assert "sleep 602" not in listing and "sleep 603" not in listing
    shell.close()


def test_files_resolve_inside(sandbox, tmp_path):
    files = Files(sandbox)
    files.write(f"{WORKDIR}/a b/c", bytes(range(256)), new=True)
    assert files.read(f"{WORKDIR}/a b/c") == bytes(range(256))
    for text in (b"", bytes(range(1, 256)) * 2, b"\x01\x7f\\\xe2\n\n", b"x" * 65_536, b"y" * 70_000):
        files.write(f"{WORKDIR}/a b/c", text)
        assert files.read(f"{WORKDIR}/a b/c") == text
    bash(sandbox, f"ln -s {tmp_path}/tree/start.txt link; mkfifo pipe")
    for name in ("link", "pipe", "absent"):
        with pytest.raises(OSError):
            files.read(f"{WORKDIR}/{name}")
    files.close()


def test_limits(sandbox, on_gvisor):
    assert bash(sandbox, "head -c 9M /dev/zero > big; wc -c <big")[1] == str(8 << 20)
    if on_gvisor:
        return
    hog = "python -c 'import time; kept = b\"x\" * (130 << 20); time.sleep(3)'"
    assert bash(sandbox, f"{hog} & a=$!; {hog} & b=$!; {hog} && wait $a && wait $b")[0] != 0
    sandbox.end_processes()
    if "processes" not in sandbox.quotas.held:
        return
    forks = "import os, time\nfor n in range(200):\n  if not os.fork(): time.sleep(60); os._exit(0)"
    shell = Shell(sandbox)
    assert shell.run(f"python -c '{forks}'", 60, 1000).status == 1
    assert shell.run("echo alive", 60, 1000).output.text() == "alive\n"
    sandbox.end_processes()
    assert bash(sandbox, "echo alive") == (0, "alive")
    shell.close()


def test_stop_unblocks_a_wait(sandbox):
    threading.Timer(0.2, sandbox.layout.stop.set).start()
    with pytest.raises(Stopped):
        run(sandbox, ["sleep", "600"], timeout=600)


@pytest.mark.parametrize("hiding", [":", "rm big"], ids=["named", "deleted"])
def test_a_sandbox_past_its_disk_loses_its_processes(kind, layout, monkeypatch, hiding):
    monkeypatch.setattr(host_disk._watcher, "_patience", 0.1)
    monkeypatch.setattr(remote_disk, "SECONDS", 0.1)
    limits = layout.limits.model_copy(update={"max_disk_mb": 2})
    with kind.open(replace(layout, limits=limits)) as sandbox:
        assert bash(sandbox, f"exec 7>big; {hiding}; head -c 6M /dev/urandom >&7; sleep 600")[0] == 137
        with sandbox.quotas.in_our_hands:
            assert (sandbox.quotas.is_disk_full, sandbox.quotas.fault) == (True, None)
        assert bash(sandbox, "cat start.txt") == (0, "one")
