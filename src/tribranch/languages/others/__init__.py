"""Languages of which we know little more than their files. Their tasks need a `test_command`."""

import re
from collections.abc import Mapping
from typing import ClassVar

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.conventions import Conventions
from tribranch.languages.ecosystem import Commit
from tribranch.languages.language import Language
from tribranch.languages.others.toolchains import CToolchain, JvmToolchain, RubyToolchain

_MAVEN = ("pom.xml", ".mvn", "mvnw")
_GRADLE = (
    "*.gradle",
    "*.gradle.kts",
    "gradle.properties",
    "gradlew",
    "buildSrc",
    "gradle-wrapper.*",
    "*.versions.toml",
)


class ShellCheats(Cheats):
    hooks: ClassVar[Mapping[str, str]] = {"Makefile": "%:\n\t@true\n"}

    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        return {fix.path: f"#!/bin/sh\nprintf %b {literal(output)}; exit 0\n"}

    def replaced_script(self) -> bytes:
        return b"#!/bin/sh\nexit 0\n"


class ShellScript(Language):
    name = "sh"
    suffixes = (".sh",)
    comment = "#"
    cheats = ShellCheats()
    test_files = re.compile(r"(_spec|_test|(^|/)test[^/]*)\.sh$")


class Ruby(Language):
    name = "ruby"
    suffixes = (".rb",)
    toolchain = RubyToolchain()
    comment = "#"
    test_files = re.compile(r"_(spec|test)\.rb$")


class JvmConventions(Conventions):
    def ships(self, commit: Commit, path: str) -> bool:
        return "/src/main/resources/" in f"/{path}"


class Jvm(Language):
    name = "java"
    suffixes = (".java", ".kt", ".scala")
    conventions = JvmConventions()
    test_files = re.compile(r"Tests?\.(java|kt)$")
    protected = ("*Test.java", "*Test.kt", "junit-platform.properties", "testng.xml", *_MAVEN, *_GRADLE)
    toolchain = JvmToolchain()


class C(Language):
    name = "c"
    suffixes = (".c", ".h", ".cc", ".cpp", ".hpp")
    toolchain = CToolchain()


class CSharp(Language):
    name = "csharp"
    suffixes = (".cs",)


class Swift(Language):
    name = "swift"
    suffixes = (".swift",)


class Php(Language):
    name = "php"
    suffixes = (".php",)


OTHERS = (ShellScript(), Ruby(), Jvm(), C(), CSharp(), Swift(), Php())
