"""A run resumes only on the same software, and the digest of that depends on the order of the toolchains."""

from pathlib import Path

from tribranch.sandbox.backends import host
from tribranch.settings import Settings


def test_toolchains_come_in_the_order_that_stored_runs_hold(monkeypatch):
    monkeypatch.setattr(host, "_located", lambda locator: Path("/opt", locator.program))
    toolchains = host.HostView(Settings()).toolchains
    assert [folder.name for folder in toolchains[:3]] == ["rustc", "go", "node"]
