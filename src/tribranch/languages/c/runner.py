"""CTest. A program of GoogleTest, Catch2, doctest or Unity is read case by case.

Such a case is program::Suite::Name or program::name.
Any other test of CTest's is `ctest::name`, and its result is an exit status.
"""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from tribranch.languages.reports.junit import elements, outcome_of
from tribranch.languages.runner import Launch, Runner
from tribranch.task.report import Report, Results, Status
from tribranch.task.test_id import TestId

_CASE_NUMBER = re.compile(r"(::[^:]+::\w+)/\w+$")
_PROBLEMS = ("Expression", "Failure", "Exception", "FatalErrorCondition", "Message")
_HAS_REPORTED = "This program reports its own cases."


class CTest(Runner):
    name = "ctest"
    command_pattern = r"(?<![\w/.-])ctest(?=$|[\s;&|)])"
    inside = "c/inside"
    protected = ("CMakePresets.json", "CMakeUserPresets.json", "CTestCustom.*", "CTestConfig.cmake")

    @classmethod
    def family(cls, test: str) -> str:
        return _CASE_NUMBER.sub(r"\1", test)

    def launch(self) -> Launch:
        command = re.sub(self.command_pattern, f"bash {self.folder}/ctest.sh", self.command)
        return Launch(command, self.programs("ctest.sh", "framework.sh"))

    def read(self, data: bytes, status: int, log: str) -> Report:
        results = Results()
        places: dict[str, str] = {}
        programs = []
        for part in elements(data, "program"):
            program = part.get("name", "")
            for case, name, outcome, detail in _cases(part):
                results.add(test := TestId.of(program, *filter(None, name)), outcome, detail)
                if file := case.get("file") or case.get("filename"):
                    places[test] = f"{file}:{int(case.get('line', 0))}"
                if program == "ctest" or case.get("printed"):
                    programs.append(test)
        broken = None if results else "did not build, or ran no test"
        return Report(results=results, places=places, by_exit_status=tuple(programs), broken=broken)


def _cases(part: Element) -> Iterator[tuple[Element, list[str], Status, str]]:
    for case in part.iter("TestCase"):
        if not case.get("skipped"):
            yield case, [case.get("name", "")], *_of_catch(case)
    for case in part.iter("testcase"):
        outcome, detail = outcome_of(case)
        printed = case.findtext("system-out", "")
        if part.get("name") != "ctest":
            yield case, [case.get("classname", ""), case.get("name", "")], outcome, detail
        elif not printed.startswith(_HAS_REPORTED):
            yield case, [case.get("name", "")], outcome, printed if outcome == "failed" else ""


def _of_catch(case: Element) -> tuple[Status, str]:
    overall = case.find("OverallResult")
    if overall is not None and overall.get("success") == "true":
        return "passed" if overall.get("skips", "0") == "0" else "skipped", ""
    problems = [one for one in case.iter() if one.tag in _PROBLEMS]
    of_doctest = case.find("OverallResultsAsserts")
    if of_doctest is not None and of_doctest.get("failures") == "0" and case.find(".//Exception") is None:
        return "passed" if of_doctest.get("test_case_success") != "false" else "failed", ""
    said = []
    for problem in problems:
        lines = (text.strip() for text in problem.itertext())
        said += [f"{problem.get('filename')}:{problem.get('line')}", *filter(None, lines)]
    return "failed", "\n".join(said)
