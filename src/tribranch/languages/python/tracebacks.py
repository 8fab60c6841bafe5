"""Reading how a test failed, from pytest's account of it or from a plain traceback."""

import re
import textwrap

from tribranch.languages.prompts import Symptom

_MARKED_LINES = re.compile(r"(?m)(?:^E(?: .*)?(?:\n|$))+")
"""pytest puts an E before each line of the error."""
_LINE_OF_A_DIFF = re.compile(r"\s*[-+] (?! *(where|and) )")
_NOISE = re.compile(r" \(/[^()]*\)| at 0x[0-9a-fA-F]+|\. Did you mean: .*")
"""Paths, addresses and Python's guess at the fix."""
_PLACE = re.compile(r'([^\s"]+\.py)(?:", line |:)(\d+)')
_EXCEPTION = re.compile(r"(?!AssertionError)[\w.]+(Error|Exception|Warning)\b")
_COULD_NEVER_HAVE_RUN = ("AttributeError", "TypeError", "NameError", "UnboundLocalError")


def symptom(failure: str) -> Symptom | None:
    text = _last_error(failure)
    missing_modules = re.findall(r"No module named '(\w+)", failure)
    if not (text or missing_modules):
        return None
    places = _PLACE.findall(failure) if text.startswith(_COULD_NEVER_HAVE_RUN) else []
    return Symptom(
        text=text,
        is_crash=bool(_EXCEPTION.match(text)),
        missing_module=missing_modules[-1] if missing_modules else "",
        broken_line=(places[-1][0], int(places[-1][1])) if places else None,
    )


def _last_error(failure: str) -> str:
    """Its first line, and what follows of a diff."""
    if marked := _MARKED_LINES.findall(failure):
        lines = textwrap.dedent(re.sub(r"(?m)^E", " ", marked[-1])).strip().splitlines()
    elif "Traceback" in failure:
        last_frame = failure.rpartition("\n    ")[2]
        lines = last_frame.splitlines()[1:]
    else:
        return ""
    kept = [*lines[:1], *filter(_LINE_OF_A_DIFF.match, lines[1:8])]
    return _NOISE.sub("", "\n".join(line[:200] for line in kept))
