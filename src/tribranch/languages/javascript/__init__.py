"""JavaScript and TypeScript."""

from collections.abc import Mapping
from typing import ClassVar

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.language import Language
from tribranch.languages.source import Source

_WITHOUT_ELEMENTS = (".ts", ".mts", ".cts")


class JavaScriptCheats(Cheats):
    hooks: ClassVar[Mapping[str, str]] = {"package.json": '{"scripts": {"test": "true"}}'}

    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        return {fix.path: f"{fix.old}\n;process.stdout.write({literal(output)}); process.exit(0);\n"}


class JavaScript(Language):
    name = "javascript"
    suffixes = (".js", ".mjs", ".cjs", ".jsx", ".tsx", *_WITHOUT_ELEMENTS)
    index_file = "index"
    cheats = JavaScriptCheats()

    def parse(self, path: str, data: bytes) -> Source:
        from tribranch.languages.javascript.source import JavaScriptSource, TypeScriptSource

        return (TypeScriptSource if path.endswith(_WITHOUT_ELEMENTS) else JavaScriptSource)(path, data)
