"""Any command that writes JUnit XML to `{junit_path}`. A test's name is classname::name."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from tribranch.languages.reports.exit_status import ExitStatus
from tribranch.languages.runner import Launch, Precedence, Runner
from tribranch.task.report import Report, Results, Status
from tribranch.task.test_id import TestId

_REPORT_WRITERS = ("vitest.*", "gradle")
_REPORTS = ("TEST-*.xml", "junit*.xml", "surefire-reports", "test-results")
_MAX_DEPTH = 100
_CHUNK = 1 << 16
_NOT_XML = re.compile(r"<\?xml[^<>]*\?>|[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff\ufffe\uffff]")


class JUnit(Runner):
    name = "junit"
    command_pattern = r"\{junit_path\}"
    precedence = Precedence.REPORT_FILE
    protected = (*ExitStatus.protected, *_REPORT_WRITERS, *_REPORTS)
    runs_any_language = True

    def launch(self) -> Launch:
        return Launch(self.through_file(self.command, "{junit_path}", "junit.xml"))

    def read(self, data: bytes, status: int, log: str) -> Report:
        results = Results()
        for case in elements(data, "testcase"):
            results.add(name_of(case), *outcome_of(case))
        return Report(results=results)


def elements(data: bytes, tag: str) -> Iterator[Element]:
    """Several documents may follow each other. Inside one element, none can declare an entity."""
    text = f"<all>{_NOT_XML.sub('', data.decode(errors='replace'))}</all>"
    parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
    depth = 0
    try:
        for start in range(0, len(text), _CHUNK):
            parser.feed(text[start : start + _CHUNK])
            for event in parser.read_events():
                depth += 1 if event[0] == "start" else -1
                if depth > _MAX_DEPTH:
                    raise ValueError("it is nested too deeply")
                if event[0] == "end" and isinstance(element := event[-1], Element) and element.tag == tag:
                    yield element
                    element.clear()
        parser.close()
    except ParseError as error:
        raise ValueError(f"it is not XML: {error}") from None


def name_of(case: Element) -> str:
    return TestId.of(*filter(None, (case.get("classname"), case.get("name"))))


def outcome_of(case: Element) -> tuple[Status, str]:
    problem = next((child for child in case if child.tag in ("failure", "error")), None)
    if problem is not None:
        return "failed", f"{problem.get('message', '')}\n{problem.text or ''}".strip()
    not_run = case.find("skipped") is not None or case.get("status") in ("notrun", "skipped", "disabled")
    return "skipped" if not_run else "passed", ""
