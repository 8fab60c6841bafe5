"""The one loader of a user's project: it imports `env.py` once, under the name `env`."""

import importlib
from pathlib import Path
from typing import Any

from tribranch.errors import UsageError
from tribranch.project.discovery import importing, is_project
from tribranch.project.environment import LOADING, Environment
from tribranch.project.modules import Modules
from tribranch.settings import Settings


def load(folder: Path, /, **settings: Any) -> Environment:
    root = folder.resolve()
    if not is_project(root):
        raise UsageError(
            f"This needs a project, and {root} has no env.py. To make one, run: tribranch init DIR"
        )
    return import_env(root, Settings.load(root, **settings))


def import_env(code: Path, settings: Settings) -> Environment:
    modules = Modules(code)
    token = LOADING.set((settings, modules))
    try:
        with importing(modules):
            env = getattr(importlib.import_module("env"), "env", None)
    finally:
        LOADING.reset(token)
    if not isinstance(env, Environment):
        raise UsageError(f"{code / 'env.py'} must define `env = tribranch.Environment(...)`.")
    env.load_tasks()
    return env
