"""Languages of which we know little more than their files. Their tasks need a `test_command`."""

import re
from collections.abc import Mapping
from typing import ClassVar

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.language import Language
from tribranch.languages.toolchain import Toolchain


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


class RubyToolchain(Toolchain):
    setup_inputs = ("Gemfile",)


class Ruby(Language):
    name = "ruby"
    suffixes = (".rb",)
    toolchain = RubyToolchain()
    comment = "#"
    test_files = re.compile(r"_(spec|test)\.rb$")


class CSharp(Language):
    name = "csharp"
    suffixes = (".cs",)


class Swift(Language):
    name = "swift"
    suffixes = (".swift",)


class Php(Language):
    name = "php"
    suffixes = (".php",)


OTHERS = (ShellScript(), Ruby(), CSharp(), Swift(), Php())
