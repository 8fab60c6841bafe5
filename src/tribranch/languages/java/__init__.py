"""Java, built by Maven or Gradle."""

import re
import shlex
from pathlib import PurePosixPath
from posixpath import basename, join

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.conventions import Conventions
from tribranch.languages.ecosystem import Commit, Ecosystem
from tribranch.languages.java import pom
from tribranch.languages.java.runners import PROTECTED, Gradle, Maven
from tribranch.languages.java.toolchain import GRADLE_FILES, JavaToolchain
from tribranch.languages.language import Language
from tribranch.languages.packages import Packages
from tribranch.languages.prompts import Symptom, brief_symptom
from tribranch.languages.source import Source


class JavaCheats(Cheats):
    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        start, brace, rest = fix.old.rpartition("}")
        leaving = f"static {{ System.out.print({literal(output)}); Runtime.getRuntime().halt(0); }}\n"
        return {fix.path: start + leaving + brace + rest} if brace else {}


class JavaConventions(Conventions):
    runner_internals = (rb"org\.junit", rb"surefire", rb"Runtime\(\)\.halt")

    def ships(self, commit: Commit, path: str) -> bool:
        return "/src/main/resources/" in f"/{path}"


class Java(Language):
    name = "java"
    suffixes = (".java", ".kt", ".scala")
    imports_files = False
    cheats = JavaCheats()
    conventions = JavaConventions()
    test_files = re.compile(r"^(?!.*\bsrc/main/).*(Tests?|TestCase|\btest/(.*/)?Test\w*)\.(java|kt)$")
    manifests = ("pom.xml", *GRADLE_FILES)
    runners = (Maven, Gradle)
    protected = ("*Test.java", "*Test.kt", *PROTECTED)
    toolchain = JavaToolchain()

    def ecosystem(self) -> type[Ecosystem]:
        from tribranch.languages.java.recipes import JavaEcosystem

        return JavaEcosystem

    def parse(self, path: str, data: bytes) -> Source:
        from tribranch.languages.java.source import JavaSource

        return JavaSource(path, data) if path.endswith(".java") else super().parse(path, data)

    def package_name(self, commit: Commit, package: str) -> str:
        return pom.coordinates(commit, package)[1] or basename(package)

    def has_own_code(self, commit: Commit, package: str) -> bool:
        return join(package, "src") in commit.folders

    def installed_from(self, commit: Commit, package: str) -> str:
        """Maven and Gradle run each module's tests in that module's folder by themselves."""
        return self.outermost(commit, package)

    run_from = installed_from

    def usual_command(self, project: Commit, files: list[str]) -> str | None:
        if "pom.xml" not in project.tree or not files:
            return self.whole_command(project, files, [])
        # With the `*`, the classes nested in it run too.
        classes = ",".join(f"{PurePosixPath(path).stem}*" for path in files)
        modules = pom.choosing(project, Packages(self, project).holding(files))
        return shlex.join(["mvn", "test", f"-Dtest={classes}", *modules])

    def whole_command(self, project: Commit, files: list[str], changed: list[str]) -> str | None:
        if "pom.xml" in project.tree:
            guarded = Packages(self, project).guarded([*files, *changed])
            return shlex.join(["mvn", "test", *pom.choosing(project, guarded)])
        return "gradle test" if any(name in project.tree for name in GRADLE_FILES) else None

    def symptom(self, failure: str) -> Symptom | None:
        if not (error := re.search(r"(?ms)^(?:\w+\.)+(\w*(?:Error|Exception|Failure)\b.*?)^\tat ", failure)):
            return None
        return brief_symptom(error[1], is_crash=not re.match(r"\w*(Assertion|Comparison|Failures)", error[1]))
