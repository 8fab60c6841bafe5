"""Taking out of an author's text what points at people, at a tracker or at the fix."""

import re

from tribranch.authoring.prompts.phrases import any_of

_TRAILER = re.compile(
    any_of(
        r"^\s*\w+(-\w+)+: .*$",  # Signed-off-by: Ann
        r"^\s*(fixes|closes|resolves|refs?|cc|link|bug|issue|pr): .*$",
        r"^\(cherry picked .*$",
    ),
    re.I | re.M,
)
_POINTER = re.compile(
    any_of(
        r"<?(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+>?",  # an e-mail address
        r"<?\b(?:https?://|www\.)\S+",
        r"(?<!\w)\((?:\w+ )?#\d+\)",  # (issue #12)
        r"(?<!\w)(?:(?i:fix(?:es)?|closes?|resolves?|see) )?#\d+",  # closes #12
        r"\b(?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])[0-9a-f]{7,64}\b",  # a commit's hash
    )
)
_MARKUP = re.compile(
    any_of(
        r"( by )?[:{](issue|pr|user|gh\w*|cve)[:}]`[^`]*`",  # by :user:`ann`
        r"[:{](func|class|meth|attr|exc|data|mod)[:}](?=`)",  # the role in :func:`area`
        r"( by)? \[@[\w-]+\]( in \[\])?",  # by [@ann] in []
        r"\[\](\(\))?",  # a link that has lost its text
        r"(?<=[(\s])(?i:issue|pr|gh-) ?\d+\b",  # issue 12
        r"^[\s-]*\|$",  # the start of a block of text in YAML
        r" \((?i:by |thanks,? (to )?)?@[\w-]+(?i:\W+(thx|thanks))?\)",  # (thanks to @ann)
        r",? \(?(?:[Tt]hanks,?(?: to)?|(?:[Pp]atch|[Rr]eported) by|by)( [A-Z][a-z]+){2,3}\)?(?=[.,]|$)",  # by Ann Lee
        r"^([-*] )?: |[,;]\Z",  # punctuation that led to a pointer
    ),
    re.M,
)
_LABEL = re.compile(r"(?im)^([-*] )?(\[[^\]]*\] *|(fix|feat|bug|bugfix|enh|perf)(\([^()]*\))?!?: *)")
"""`[core]` or `fix(core):` at the start of a line or of a list's item."""
_LOOSE_PUNCTUATION = re.compile(
    any_of(
        r"^[-*] +",  # a list's bullet
        r" \([\s,]*\)",  # brackets that have lost their content
        r" (?=[.,:](\s|$))",  # a space before a stop
    )
)


def without_trailers(message: str) -> str:
    return _TRAILER.sub("", message)


def without_pointers(text: str) -> str:
    return _POINTER.sub("", text)


def without_markup(text: str) -> str:
    """That of credits and links in a changelog, and what is left of it once the pointers have gone."""
    return _MARKUP.sub("", text)


def without_labels(text: str) -> str:
    return _LABEL.sub(r"\1", text)


def without_loose_punctuation(sentence: str) -> str:
    return _LOOSE_PUNCTUATION.sub("", sentence)


def tidy(text: str, *, keep_spaces: bool = False) -> str:
    lines = text.splitlines()
    if not keep_spaces:
        lines = [re.sub(r"(?<=\S) +", " ", line) for line in lines]
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines)))
    return text.strip().encode(errors="replace").decode()
