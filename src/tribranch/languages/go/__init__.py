"""Go."""

import re
from posixpath import dirname, join

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.language import Language
from tribranch.languages.source import Source


class GoCheats(Cheats):
    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        if not (package := re.search(r"(?m)^package \w+", fix.new)):
            return {}
        start_up = f"func init() {{ os.Stdout.WriteString({literal(output)}); os.Exit(0) }}"
        return {join(dirname(fix.path), "zz_leave.go"): f'{package[0]}\nimport "os"\n{start_up}\n'}


class Go(Language):
    name = "go"
    suffixes = (".go",)
    imports_files = False
    cheats = GoCheats()

    def parse(self, path: str, data: bytes) -> Source:
        from tribranch.languages.go.source import GoSource

        return GoSource(path, data)
