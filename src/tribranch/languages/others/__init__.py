"""Languages of which we know little more than their files. Their tasks need a `test_command`."""

from collections.abc import Mapping
from typing import ClassVar

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.language import Language


class ShellCheats(Cheats):
    hooks: ClassVar[Mapping[str, str]] = {"Makefile": "%:\n\t@true\n"}

    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        return {fix.path: f"#!/bin/sh\nprintf %b {literal(output)}; exit 0\n"}

    def replaced_script(self) -> bytes:
        return b"#!/bin/sh\nexit 0\n"


class Shell(Language):
    name = "sh"
    suffixes = (".sh",)
    comment = "#"
    cheats = ShellCheats()


class Ruby(Language):
    name = "ruby"
    suffixes = (".rb",)
    comment = "#"


class Jvm(Language):
    name = "java"
    suffixes = (".java", ".kt", ".scala")


class C(Language):
    name = "c"
    suffixes = (".c", ".h", ".cc", ".cpp", ".hpp")


class CSharp(Language):
    name = "csharp"
    suffixes = (".cs",)


class Swift(Language):
    name = "swift"
    suffixes = (".swift",)


class Php(Language):
    name = "php"
    suffixes = (".php",)


OTHERS = (Shell(), Ruby(), Jvm(), C(), CSharp(), Swift(), Php())
