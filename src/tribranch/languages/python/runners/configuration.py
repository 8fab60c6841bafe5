"""Globs for the names of Python's tests, and of what configures or extends their runners."""

_TESTS = ("test_*.py", "*_test.py", "conftest.py", "__snapshots__")
_PYTEST = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_PROJECT = ("pyproject.toml", "setup.cfg", "tox.ini", "uv.toml", ".python-version")
_LOADED_AT_START = ("sitecustomize*", "usercustomize*", "*.dist-info", "*.egg-info", "*.egg", "*.egg-link")

PROTECTED = (*_TESTS, *_PYTEST, *_PROJECT, *_LOADED_AT_START)
