"""Where untrusted code runs. A backend supplies `spawn` and `control`; the rest is written once on top."""

from tribranch.base.command import CommandResult
from tribranch.sandbox.base import Backend, Layout, Sandbox
from tribranch.sandbox.process import Output, Stopped, run

__all__ = ["Backend", "Completed", "Layout", "Output", "Sandbox", "Stopped", "run"]

Completed = CommandResult
"""The name under which the result of `run` was first released."""
