"""Tests that must fail: one for each kind of test that a pytest session holds.

They are built directly. A collection hook would let every plugin reshape them.
"""

import unittest
from typing import Any

import pytest


def canaries(session: Any, items: "list[Any]", name: str) -> "list[Any]":
    functions = [item for item in items if isinstance(item, pytest.Function)]
    cases = [item for item in functions if item.cls and issubclass(item.cls, unittest.TestCase)]
    doctests = [item for item in items if type(item).__name__ == "DoctestItem"]
    module = (functions[-1].getparent(pytest.Module) if functions else None) or session
    made = [_node(pytest.Function, module, name=name, callobj=_fail)]
    if cases and module is not session:
        made += _case(type(cases[-1].getparent(pytest.Class)), module, name + "_case")
    if doctests:
        made.append(_doctest(doctests[-1], name + "_doctest"))
    for item in made:
        # A module's marks and autouse fixtures could skip it, or make it fail for another reason.
        item.iter_markers_with_node = lambda name=None: iter(())
        del getattr(item, "fixturenames", [])[:]
    return made


def _fail(*_: object) -> None:
    raise AssertionError


def _case(kind: Any, module: Any, name: str) -> "list[Any]":
    collector = _node(kind, module, name=name)
    collector.obj = type(name, (unittest.TestCase,), {"test": lambda self: self.assertEqual(0, 1)})
    return list(collector.collect())


def _doctest(model: Any, name: str) -> Any:
    import doctest  # It brings pdb with it, which other sessions have no use for.

    example = doctest.DocTestParser().get_doctest(">>> 0\n1\n", {}, name, model.dtest.filename, 0)
    return _node(type(model), model.parent, name=name, runner=model.runner, dtest=example)


def _node(kind: Any, parent: Any, **options: Any) -> Any:
    """`from_parent` came with pytest 5.4."""
    return getattr(kind, "from_parent", kind)(parent=parent, **options)
