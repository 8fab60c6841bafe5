"""Code as lines of tokens. The page makes text nodes of them, so no markup is ever built."""

from difflib import SequenceMatcher

from pygments import lex
from pygments.lexer import Lexer
from pygments.lexers import TextLexer, find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, is_token_subtype

from tribranch.base.text import printable
from tribranch.languages.fix import FixedFile

Line = list[str | tuple[str, str]]
"""The line's own kind, and then each token's kind and text."""
_MOST_CHARACTERS = 300_000
_MOST_LINES = 2000
_KINDS = {
    Comment: "comment",
    Keyword: "keyword",
    Operator.Word: "keyword",
    String: "string",
    Number: "number",
    Name.Function: "name",
    Name.Class: "name",
    Generic.Heading: "heading",
    Generic.Subheading: "heading",
}


def lines_of(path: str, text: str) -> list[Line]:
    lines: list[Line] = [[""]]
    for token, value in lex(text, _lexer(path, text)):
        kind = next((name for family, name in _KINDS.items() if is_token_subtype(token, family)), "")
        for number, part in enumerate(value.split("\n")):
            lines += [[""]] if number else []
            lines[-1] += [(kind, part)] if part else []
    return lines


def diff_of(file: FixedFile) -> list[Line]:
    """Whole files are read, since a hunk may begin inside a string."""
    if "\0" in "".join(file.new) or len(file.old) + len(file.new) > 20 * _MOST_LINES:
        return [["hunk", ("", "This file is binary, or too large to show.")]]
    old = lines_of(file.path, printable("".join(file.old)))
    new = lines_of(file.path, printable("".join(file.new)))
    shown: list[Line] = []
    for group in SequenceMatcher(None, file.old, file.new).get_grouped_opcodes(4):
        shown.append(["hunk", ("", f"@@ line {group[0][3] + 1}")])
        for change, old_start, old_end, new_start, new_end in group:
            if change == "equal":
                shown += _marked("", "  ", new[new_start:new_end])
            else:
                shown += _marked("removed", "- ", old[old_start:old_end])
                shown += _marked("added", "+ ", new[new_start:new_end])
    if len(shown) > _MOST_LINES:
        return [*shown[:_MOST_LINES], ["hunk", ("", "The rest is left out.")]]
    return shown


def _marked(kind: str, mark: str, lines: list[Line]) -> list[Line]:
    return [[kind, ("comment", mark), *line[1:]] for line in lines]


def _lexer(path: str, text: str) -> Lexer:
    kind = find_lexer_class_for_filename(path) if len(text) <= _MOST_CHARACTERS else None
    lexer: Lexer = (kind or TextLexer)(stripnl=False, ensurenl=False)
    return lexer
