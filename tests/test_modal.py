"""The Modal backend, on a stand-in. tests/test_sandbox_contract.py runs on that too."""

import importlib.util
import threading
from types import SimpleNamespace

import pytest

from support import FIX, need, play_one, until
from tribranch import SandboxError
from tribranch.project.doctor import examine
from tribranch.sandbox import Layout, run
from tribranch.settings import Settings
from tribranch.task.runtime import Limits, Runtime

pytestmark = pytest.mark.anyio


async def test_a_program_solves_a_task_under_gvisor_and_nothing_is_left(project, modal_on):
    created = modal_on("runsc")
    (project.path / "agent").write_text(f"#!/bin/sh\n{FIX}")
    (project.path / "agent").chmod(0o755)
    settings = {"sandbox": "modal", "max_processors": 2}
    result = await play_one(project, settings=settings, name="command", command="./agent")
    assert (result.error, result.reward, result.sandbox) == (None, 1, "modal")
    assert result.limits == {"memory": "Modal", "processors": "Modal", "disk": "watched"}
    for box in created:
        options = box.options
        assert (options.block_network, options.memory[1], options.cpu[1], options.timeout) == (
            True,
            4096,
            1,
            86_400,
        )
        assert box.poll() is not None


def test_a_sandbox_ends_when_its_heartbeat_does(project, modal_on, monkeypatch):
    created = modal_on("runc")
    monkeypatch.setattr("tribranch.sandbox.backends.modal.HEARTBEAT_SECONDS", 0.3)
    with project.load(sandbox="modal").workspaces.open(None, "agent", threading.Event()) as workspace:
        assert workspace.shell.run("sleep 3", 60, 1000).status == 0
        monkeypatch.setattr(created[-1].stdin, "drain", lambda: None)
        until(lambda: created[-1].poll() is not None)


def test_doctor_passes_on_it(project, modal_on):
    modal_on("runc")
    results = {check.what: check.result for check in examine(project.load(sandbox="modal").workspaces)}
    assert "FAILED" not in results.values() and (results["grades"], results["limits disk"]) == (
        "ok",
        "ok",
    )


def test_output_that_the_client_gave_up_on_is_a_fault():
    need(importlib.util.find_spec("modal"), "the modal extra is not installed")
    from tribranch.sandbox.backends.modal import ModalSandbox, modal

    def cut():
        yield b"the first half"
        raise modal.exception.ConnectionError("the stream broke")

    stdin = SimpleNamespace(write=id, write_eof=list, drain=list)
    process = SimpleNamespace(stdin=stdin, stdout=cut(), stderr=[], wait=lambda: 0)
    box = SimpleNamespace(exec=lambda *_, **__: process, terminate=list)
    sandbox = ModalSandbox(box, Layout("/work", Runtime(), Limits.of(Settings())), {})
    with pytest.raises(SandboxError, match="the stream broke"):
        run(sandbox, ["cat", "report"], timeout=60)
