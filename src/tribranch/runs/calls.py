"""calls.jsonl: a line for each model call of an attempt, failed ones too. Lines are only ever added.

Each request repeats the conversation so far. So a line leaves out the start of each list that the line before
also had, and `repeats` says how many items that is. Reading puts them back.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tribranch.errors import UsageError
from tribranch.runs.records import FORMAT
from tribranch.runs.redaction import Redact, redacted

Call = dict[str, Any]


class CallLog:
    def __init__(self, path: Path, redact: Redact) -> None:
        self._path = path
        self._redact = redact
        self._earlier: dict[str, list[Any]] = {}

    def add(self, call: Call) -> None:
        repeats = {}
        for name, holder, key in _lists(call := _copy(call)):
            items = holder[key]
            earlier = self._earlier.get(name, [])
            if shared := _shared(items, earlier):
                holder[key] = items[shared:]
                repeats[name] = shared
            self._earlier[name] = items
        line = json.dumps({"format": FORMAT, **redacted(call, self._redact), "repeats": repeats})
        with self._path.open("a") as file:
            file.write(line + "\n")


def read_calls(path: Path) -> Iterator[Call]:
    """Each with its whole request and response. A last line that a kill cut short is passed over."""
    earlier: dict[str, list[Any]] = {}
    with path.open("rb") as lines:
        for number, line in enumerate(filter(bytes.strip, lines), 1):
            try:
                call = json.loads(line)
                if call["format"] != FORMAT:
                    raise UsageError(f"{path} is not in format {FORMAT}. Upgrade Tribranch to read it.")
                repeats = call.pop("repeats")
                for name, holder, key in _lists(call):
                    start = earlier[name][: repeats[name]] if name in repeats else []
                    holder[key] = earlier[name] = start + holder[key]
            except (ValueError, LookupError, TypeError, AttributeError):
                if line.endswith(b"\n"):
                    raise UsageError(f"Line {number} of {path} is damaged. Restore the file.") from None
            else:
                yield call


def _lists(call: Call) -> Iterator[tuple[str, Call, str]]:
    """The lists that grow from call to call: each one's name, what holds it, and its key there."""
    request = call["request"]
    response = call["response"]
    yield from ((key, request, key) for key, value in request.items() if isinstance(value, list))
    for holder in (response, *_choices(response)[:1]):
        if isinstance(holder.get("prompt_token_ids"), list):
            yield "prompt_token_ids", holder, "prompt_token_ids"
            return


def _choices(response: Call) -> list[Call]:
    choices = response.get("choices")
    return choices if isinstance(choices, list) and all(isinstance(one, dict) for one in choices) else []


def _copy(call: Call) -> Call:
    """Deep enough for its lists to be replaced."""
    choices = [dict(choice) for choice in _choices(call["response"])]
    response = call["response"] | ({"choices": choices} if choices else {})
    return call | {"request": dict(call["request"]), "response": response}


def _shared(items: list[Any], earlier: list[Any]) -> int:
    if items[: len(earlier)] == earlier:
        return len(earlier)
    return next(
        (place for place, (a, b) in enumerate(zip(items, earlier, strict=False)) if a != b), len(items)
    )
