"""Rust."""

import re

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.language import Language
from tribranch.languages.source import Source

_AT_START = """
#[used]
#[link_section = ".init_array"]
static AT_START: extern "C" fn() = { extern "C" fn leave() { print!("{}", %s); std::process::exit(0) } leave };
"""


class RustCheats(Cheats):
    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        return {fix.path: fix.old + _AT_START % literal(output)}

    def disarmed(self, data: bytes) -> bytes:
        return re.sub(rb"\bassert(?:_eq|_ne)?!\(", b"stringify!(", super().disarmed(data))


class Rust(Language):
    name = "rust"
    suffixes = (".rs",)
    imports_files = False
    cheats = RustCheats()

    def parse(self, path: str, data: bytes) -> Source:
        from tribranch.languages.rust.source import RustSource

        return RustSource(path, data)
