"""Maven and Gradle, read through the JUnit XML that they write. A test's name is package.Class::method."""

import re
from collections.abc import Collection
from shlex import quote
from typing import ClassVar

from tribranch.languages.reports.junit import elements, name_of, outcome_of
from tribranch.languages.runner import Launch, Runner
from tribranch.task.report import Report, Results
from tribranch.task.test_id import TestId

_OF_JUNIT = ("junit-platform.properties", "testng.xml")
_OF_MAVEN = ("pom.xml", ".mvn", "mvnw")
_OF_GRADLE = (
    "*.gradle",
    "*.gradle.kts",
    "gradle.properties",
    "gradlew",
    "buildSrc",
    "gradle-wrapper.*",
    "*.versions.toml",
)
PROTECTED = (*_OF_JUNIT, *_OF_MAVEN, *_OF_GRADLE)
_LOST_ITS_JVM = re.compile(
    r"forked VM terminated|Test Executor \d+' (finished with non-zero|completed unexpectedly)"
)
_PARAMETERS = re.compile(r"(?<=\w)[(\[{]")
_LONGEST_SELECTION = 50_000
_CARRY_ON = """
allprojects {
    tasks.withType(Test).configureEach {
        ignoreFailures = true
        failFast = false
        outputs.upToDateWhen { false }
        outputs.cacheIf { false }
        reports.junitXml.required = true
    }
}
"""


class _BuildTool(Runner):
    protected = PROTECTED
    program: ClassVar[str]
    reports: ClassVar[str]
    """A pattern of `find` for their paths."""

    @classmethod
    def family(cls, test: str) -> str:
        """Any types of its parameters follow a method's name, and then the number of the case."""
        name = TestId(test).qualified_name
        return test.removesuffix(name) + _PARAMETERS.split(name)[0]

    @classmethod
    def files_of(cls, test: str, paths: Collection[str]) -> list[str]:
        """The id may lack the package, or hold a nested class."""
        ending = "/" + TestId(test).container.partition("$")[0].replace(".", "/") + ".java"
        return [path for path in paths if path.endswith(ending)]

    def with_options(self, before: str, after: str = "") -> Launch:
        """No report of an earlier run counts."""
        script = f"{self.folder}/with-options"
        started = re.sub(self.program, rf"bash {script} \g<0>", self.command)
        reports = f"find . -type f -path '{self.reports}'"
        return Launch(
            f"{reports} -delete\n(\n{started}\n)\nstatus=$?\n{reports} -exec cat {{}} + >{self.channel}\nexit $status",
            {script: f'exec "$1" {before} "${{@:2}}" {after}\n'.encode()},
        )

    def read(self, data: bytes, status: int, log: str) -> Report:
        results = Results()
        for case in elements(data, "testcase"):
            outcome, detail = outcome_of(case)
            results.add(name_of(case), outcome, detail[:3000])  # The end of a stack is the framework's.
        if _LOST_ITS_JVM.search(log):
            return Report(results=results, broken="lost the JVM that ran its tests")
        return Report(results=results, broken=None if results else "did not build, or ran no test")


class Maven(_BuildTool):
    name = "maven"
    program = r"(?<![\w/.-])(\./mvnw|mvn)(?=\s)"
    command_pattern = rf"{program}[^;&|\n]*\s(test|verify|package|install)\b"
    reports = "*-reports/TEST-*.xml"

    def launch(self) -> Launch:
        carrying_on = (
            "--batch-mode --fail-at-end -Dmaven.test.failure.ignore -Dsurefire.skipAfterFailureCount=0 "
            "-DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false"
        )
        outermost = {re.split(r"\$", TestId(test).container)[0] for test in self.options.only or ()}
        classes = ",".join(f"{name.rpartition('.')[2]}*" for name in sorted(outermost))
        can_select = re.fullmatch(r"[\w*,]+", classes) and len(classes) < _LONGEST_SELECTION
        return self.with_options(carrying_on, quote(f"-Dtest={classes}") if can_select else "")


class Gradle(_BuildTool):
    name = "gradle"
    program = r"(?<![\w/.-])(\./gradlew|gradle)(?=\s)"
    command_pattern = rf"{program}[^;&|\n]*[\s:](test|check|build)\b"
    reports = "*/test-results/*/TEST-*.xml"

    def launch(self) -> Launch:
        script = f"{self.folder}/carry-on.gradle"
        options = f"--no-daemon --continue --console=plain --init-script {script}"
        launch = self.with_options(options)
        return Launch(launch.command, launch.files | {script: _CARRY_ON.encode()})
