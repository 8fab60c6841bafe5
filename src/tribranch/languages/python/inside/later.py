"""Runs with another clock. No result of such a run counts.

One only names its tests, as they would be named on another day. One shows the tests that a busy machine would fail.
"""

import ctypes
import datetime
import gc
import random
import sys
import time
import unittest
from typing import Any

SHIFT = ((400 * 24 + 13) * 60 + 31) * 60 + 31
"""Seconds that change every field of a date and a time, the day of the week too."""
STALL = 0.1
"""Seconds for which a busy machine may hold a process up."""


def _move_clock() -> None:
    real_time = time.time
    real_now = datetime.datetime.now

    def now() -> float:
        return real_time() + SHIFT

    def defaulting_to_now(function: Any) -> Any:
        return lambda seconds=None: function(now() if seconds is None else seconds)

    def defaulting_to_local_time(function: Any, arity: int) -> Any:
        return lambda *given: function(*given) if len(given) == arity else function(*given, time.localtime())

    replaced = {name: defaulting_to_now(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")}
    vars(time).update(
        replaced,
        time=now,
        time_ns=lambda: int(now() * 1e9),
        strftime=defaulting_to_local_time(time.strftime, 2),
        asctime=defaulting_to_local_time(time.asctime, 1),
    )

    def moved(cls: Any, tz: Any = None) -> Any:
        return cls.fromtimestamp(real_now().timestamp() + SHIFT, tz)

    # A subclass would have another repr, and ids are often made of that. So the type itself is changed.
    _set_on_builtin(datetime.date, today=classmethod(lambda cls: cls.fromtimestamp(now())))
    _set_on_builtin(
        datetime.datetime, now=classmethod(moved), utcnow=classmethod(lambda cls: cls.utcfromtimestamp(now()))
    )


def _set_on_builtin(kind: type, **members: Any) -> None:
    gc.get_referents(vars(kind))[0].update(members)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


class Later:
    def __init__(self) -> None:
        _move_clock()
        unittest.TestCase.__unittest_skip__ = True  # type: ignore[attr-defined]
        self._state = random.getstate()
        self._is_seeded = False
        self._seed = random.seed
        random.seed = self._note_seed

    def _note_seed(self, a: Any = None, version: int = 2) -> None:
        self._is_seeded = a is not None
        self._seed(a, version)

    def drew_lots(self) -> bool:
        return not self._is_seeded and random.getstate() != self._state


class Stalling:
    """Whenever the repository's own code reads the clock, a stall has just passed."""

    def __init__(self, is_own: Any) -> None:
        self._is_own = is_own
        self._lost = 0.0
        for name in ("time", "monotonic", "perf_counter"):
            setattr(time, name, _Clock(getattr(time, name), self._seconds_lost))
        real_now = datetime.datetime.now

        def now(cls: Any, tz: Any = None) -> Any:
            return cls.fromtimestamp(real_now().timestamp() + self._seconds_lost(), tz)

        _set_on_builtin(datetime.datetime, now=classmethod(now))

    def catch_up(self) -> None:
        """Before each test, or the clock would run away from the times of files."""
        self._lost = 0

    def _seconds_lost(self) -> float:
        if self._is_own(sys._getframe(2).f_code.co_filename):
            self._lost += STALL
        return self._lost


class _Clock:
    """Like the function that it stands for, it does not become a method of a class that holds it."""

    def __init__(self, real: Any, seconds_lost: Any) -> None:
        self._real = real
        self._seconds_lost = seconds_lost

    def __call__(self) -> Any:
        return self._real() + self._seconds_lost()
