"""Questions to the user. End of input is an error, never a default."""

import sys

from tribranch.errors import UsageError


def ask(question: str, default: str = "") -> str:
    shown = f"{question} [{default}]: " if default else f"{question}: "
    try:
        return input(shown).strip() or default
    except EOFError:
        raise UsageError(f"The input ended at the question: {question}") from None


def confirm(question: str, *, default: bool) -> bool:
    while True:
        answer = ask(f"{question} [{'Y/n' if default else 'y/N'}]").lower()
        if answer in ("", "y", "yes", "n", "no"):
            return answer.startswith("y") if answer else default


def paste(what: str) -> str:
    print(f"Paste the {what}, then press Ctrl-D:", flush=True)
    return sys.stdin.read()
