"""All that Tribranch knows of languages. A language is one folder here, and one row in the table below.

Code outside this package asks a `Language`, and never looks at a suffix, a runner's flags or a syntax itself.
"""

from posixpath import splitext

from tribranch.languages.go import Go
from tribranch.languages.javascript import JavaScript
from tribranch.languages.language import Language
from tribranch.languages.others import OTHERS
from tribranch.languages.prompts import Symptom
from tribranch.languages.python import Python
from tribranch.languages.rust import Rust
from tribranch.languages.source import Source, WrittenTest

LANGUAGES: tuple[Language, ...] = (
    Python(),
    Go(),
    Rust(),
    JavaScript(),
    *OTHERS,
)
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes}


def is_code(path: str) -> bool:
    return splitext(path)[1] in _BY_SUFFIX


def of(path: str) -> Language:
    """The language of a file of code."""
    return _BY_SUFFIX[splitext(path)[1]]


def parse(path: str, data: bytes) -> Source:
    """Any file. One that is not code holds nothing."""
    return of(path).parse(path, data) if is_code(path) else Source(path, data)


def symptom(failure: str) -> Symptom:
    """What the text of a failure says, in whichever language's form it is."""
    readings = (language.symptom(failure) for language in LANGUAGES)
    return next(filter(None, readings), Symptom())


def documented_test(source: Source, line: int, test: str) -> WrittenTest | None:
    """A test such as a doctest, which may lie in a file of any kind."""
    found = (language.documented_test(source, line, test) for language in LANGUAGES)
    return next(filter(None, found), None)
