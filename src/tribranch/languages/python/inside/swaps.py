"""Trying many small changes to the code in one test run, and noting the first test that catches each.

The tests are loaded once. For each change the process forks, and the child puts the changed definition in the place
of the sound one. That costs a few milliseconds, where a new run costs hundreds.
"""

import __future__

import gc
import importlib
import json
import os
import signal
import sys
from contextlib import suppress
from json import dumps
from os import _exit, write
from signal import setitimer
from types import CodeType, FunctionType
from typing import Any

LEAST_SECONDS = 0.3
"""Of processor time for one test, before a change counts as a loop with no end."""
MOST_SECONDS = 5
GRACE_SECONDS = 0.7
"""So much longer a test may take by the clock, before a change counts as waiting for ever."""
_LAZY_ANNOTATIONS = getattr(getattr(__future__, "annotations", None), "compiler_flag", 0)


class Swaps:
    def __init__(self, workspace: str, plan: str, diary: str) -> None:
        with open(workspace + plan) as file:
            self._plan = json.load(file)
        os.remove(workspace + plan)
        self._workspace = workspace
        self._diary = diary
        self._caught: dict[int, tuple[str, str]] = {}
        self._catchers: list[str] = []
        """The latest first."""
        self._seconds: dict[str, float] = {}
        """What each test may take that has been seen to pass alone."""
        self._unfit: set[str] = set()
        self._to_run: list[str] = []
        self._notes = -1
        self._modules: dict[str, Any] = {}
        self._functions: dict[tuple[str, int, str], list[FunctionType]] = {}
        self.is_child = False

    def fields(self) -> "dict[str, Any]":
        return {"caught": self._caught, "unfit": sorted(self._unfit)}

    def tests_to_run(self, loaded: "dict[str, Any]") -> "list[Any]":
        """This returns many times: in each child, and last in the parent, which runs the tests on the sound code."""
        self._load({swap["path"] for swap in self._plan["swaps"]})
        self._unfit = set(self._plan["tests"]).difference(loaded)
        try:
            for number, swap in enumerate(self._plan["swaps"]):
                self._try(number, swap)
        except _InChild:
            return [loaded[test] for test in self._to_run]
        wanted = set(self._plan["tests"])
        return [test for name, test in loaded.items() if name in wanted]

    def _try(self, number: int, swap: "dict[str, Any]") -> None:
        tests = [self._plan["tests"][index] for index in swap["tests"]]
        if swap["in_sight"] is None:
            catch = self._first_catch(swap, tests)
        else:
            catch = self._cheapest_catch(swap, tests, [self._plan["tests"][at] for at in swap["in_sight"]])
        if catch:
            self._caught[number] = catch

    def _cheapest_catch(
        self, swap: "dict[str, Any]", tests: "list[str]", in_sight: "list[str]"
    ) -> "tuple[str, str] | None":
        """One of `tests` becomes a catcher only if no test in sight will do. The last is the likeliest."""
        known = [test for test in self._catchers if test in tests or test in in_sight]
        others = [test for test in tests if test not in known]
        catch = self._first_catch(swap, known[:1] + others) if others else None
        if catch and catch[0] in others:
            untried = [test for test in in_sight if test not in known]
            catch = self._first_catch(swap, known[1:] + untried) or catch
        if catch:
            self._catchers = [catch[0], *(test for test in self._catchers if test != catch[0])]
        return catch

    def _first_catch(self, swap: "dict[str, Any]", tests: "list[str]") -> "tuple[str, str] | None":
        """A test has caught a change only if it fails with no other before it, and passes so on the sound code."""
        while True:
            tests = [test for test in tests if test not in self._unfit]
            test, detail = self._fork(swap, tests) if tests else ("", "")
            if not test:
                return None
            had_its_time = test in self._seconds or self._passes_alone_in(test) == LEAST_SECONDS
            if had_its_time and test == tests[0]:
                return test, detail
            tests = tests[tests.index(test) :]

    def _passes_alone_in(self, test: str) -> float:
        began = os.times().elapsed
        self._seconds[test] = MOST_SECONDS
        if self._fork(None, [test])[0]:
            self._unfit.add(test)
        else:
            self._seconds[test] = max(LEAST_SECONDS, 3 * (os.times().elapsed - began))
        return self._seconds[test]

    def _fork(self, swap: "dict[str, Any] | None", tests: "list[str]") -> "tuple[str, str]":
        """The first test that does not pass, and how it failed."""
        with open(self._diary, "w"):
            child = os.fork()
        if not child:
            self._become_child(swap, tests)
        longest = max(self._seconds.get(test, LEAST_SECONDS) for test in tests)
        status = self._wait_for(child, longest + GRACE_SECONDS)
        if os.WIFSIGNALED(status) and os.WTERMSIG(status) in (signal.SIGKILL, signal.SIGTERM):
            os.kill(os.getpid(), os.WTERMSIG(status))  # That came from outside, so this run decides nothing.
        with open(self._diary) as diary:
            entries = diary.readlines()
        test, detail = json.loads(entries[-1]) if entries and status else ("", "")
        return test, detail

    def _wait_for(self, child: int, seconds: float) -> int:
        sizes = [0]

        def end_if_stuck(*_: Any) -> None:
            sizes.append(os.path.getsize(self._diary))
            has_begun = sizes[-1] or len(sizes) * seconds > 2 * MOST_SECONDS
            if has_begun and sizes[-1] == sizes[-2]:
                os.kill(child, signal.SIGPROF)

        signal.signal(signal.SIGALRM, end_if_stuck)
        setitimer(signal.ITIMER_REAL, seconds, seconds)
        status = os.waitpid(child, 0)[1]
        setitimer(signal.ITIMER_REAL, 0)
        return status

    def _become_child(self, swap: "dict[str, Any] | None", tests: "list[str]") -> None:
        self.is_child = True
        self._to_run = tests
        self._notes = os.open(self._diary, os.O_WRONLY)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        setitimer(signal.ITIMER_PROF, LEAST_SECONDS)
        try:
            if swap:
                self._put_in_place(swap)
        except BaseException:  # Code that cannot even be loaded is no solution that a test has to tell apart.
            _exit(0)
        self.enter(tests[0])
        raise _InChild

    def enter(self, test: str) -> None:
        """Like `hear`, this uses only functions that were bound before any test could mock them."""
        write(self._notes, dumps([test, ""]).encode() + b"\n")
        setitimer(signal.ITIMER_PROF, self._seconds.get(test, LEAST_SECONDS))

    def hear(self, status: str, detail: str) -> None:
        """In a child, this takes the place of the channel. What fails in a set-up counts for the test that is due."""
        if status != "passed":
            write(self._notes, dumps([self._to_run[0], detail]).encode() + b"\n")
            _exit(1)
        self._to_run = self._to_run[1:]
        if not self._to_run:
            _exit(0)
        self.enter(self._to_run[0])

    def _load(self, paths: "set[str]") -> None:
        """A file that is imported only within a test would come too late to be changed."""
        files = {self._workspace + path for path in paths}
        for file in files.difference(_modules()):
            roots = [root for root in map(os.path.abspath, sys.path) if file.startswith(root + "/")]
            with suppress(Exception):
                name = os.path.relpath(file, max(roots, key=len))[: -len(".py")]
                importlib.import_module(name.replace("/__init__", "").replace("/", "."))
        self._modules = _modules()
        for one in gc.get_objects():
            file = os.path.normpath(one.__code__.co_filename) if type(one) is FunctionType else ""
            if file in files:
                place = (file, one.__code__.co_firstlineno, one.__code__.co_name)
                self._functions.setdefault(place, []).append(one)
        if hasattr(gc, "freeze"):
            gc.freeze()

    def _put_in_place(self, swap: "dict[str, Any]") -> None:
        file = self._workspace + swap["path"]
        code = compile(swap["text"], file, "exec", _LAZY_ANNOTATIONS)
        *owners, name = swap["name"].split(".")
        if name:
            for part in (*owners[-1:], name):
                code = _inner(code, part)
            for function in self._functions[file, swap["line"], name]:
                function.__code__ = code
        elif owners:
            made: dict[str, Any] = {}
            exec(code, vars(self._modules[file]), made)
            for key, value in vars(made[owners[0]]).items():
                if not key.startswith("__"):
                    setattr(getattr(self._modules[file], owners[0]), key, value)
        else:
            self._replace_values(code, vars(self._modules[file]))

    def _replace_values(self, code: CodeType, names: "dict[str, Any]") -> None:
        """Other modules may have imported them by name."""
        old = dict(names)
        exec(code, names)
        others = [vars(module) for file, module in self._modules.items() if file.startswith(self._workspace)]
        for name in filter(old.__contains__, code.co_names):
            for other in others:
                if other.get(name, self) is old[name]:
                    other[name] = names[name]


class _InChild(Exception):
    """Leaves the loop of changes, so that the runner goes on to its tests."""


def _modules() -> "dict[str, Any]":
    plain = (module for module in list(sys.modules.values()) if issubclass(type(module), type(sys)))
    return {
        os.path.normpath(str(object.__getattribute__(one, "__dict__").get("__file__"))): one for one in plain
    }


def _inner(code: CodeType, name: str) -> CodeType:
    """A definition with type parameters lies one level further in."""
    inner = {part.co_name: part for part in code.co_consts if isinstance(part, CodeType)}
    return inner.get(name) or _inner(inner[f"<generic parameters of {name}>"], name)
