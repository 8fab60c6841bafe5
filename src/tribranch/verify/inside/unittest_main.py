"""`python -m unittest`, with each result also sent to the host, and a last test that must fail."""

from __future__ import annotations

import os
import runpy
import sys
import unittest
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))


def name_of(test: Any) -> str:
    """module::Class::method. A module that failed to load is named alone."""
    name: str = test.id()
    if name.startswith("unittest.loader._FailedTest."):
        return name[len("unittest.loader._FailedTest.") :]
    return "::".join(name.rsplit(".", 2)) if isinstance(test, unittest.TestCase) else name


class Loader(unittest.TestLoader):
    def loadTestsFromName(self, name: str, module: Any = None) -> Any:
        """One module that cannot be loaded must not stop the others."""
        try:
            return super().loadTestsFromName(name, module)
        except Exception as error:
            channel.send("test", name, repr(error))
            return unittest.TestSuite()


class Result(unittest.TextTestResult):
    def addSuccess(self, test: Any) -> None:
        super().addSuccess(test)
        channel.send("test", name_of(test), status="passed")

    def stopTestRun(self) -> None:
        super().stopTestRun()
        for status, pairs in (
            ("failed", self.failures + self.errors),
            ("skipped", self.skipped + self.expectedFailures),
        ):
            for test, detail in pairs:
                channel.send("test", name_of(getattr(test, "test_case", test)), detail, status=status)


class Runner(unittest.TextTestRunner):
    resultclass: Any = Result

    def run(self, test: Any) -> Any:
        self.failfast = False
        result = super().run(test)
        canary = unittest.TestResult()
        type("Case", (unittest.TestCase,), {"test": lambda self: self.assertEqual(0, 1)})("test").run(canary)
        channel.send("canary", status="passed" if canary.wasSuccessful() else "failed")
        channel.send("end")
        return result


if __name__ == "__main__":
    channel = runpy.run_path(FOLDER + "/channel.py")["Channel"]()
    sys.path[0] = os.getcwd()
    unittest.main(module=None, testLoader=Loader(), testRunner=Runner)
