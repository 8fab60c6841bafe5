"""Where untrusted code runs. A backend supplies `spawn` and `control`; the rest is written once on top."""

from tribranch.sandbox.base import Backend, Layout, Sandbox
from tribranch.sandbox.process import Output, Stopped, run

__all__ = ["Backend", "Layout", "Output", "Sandbox", "Stopped", "run"]
