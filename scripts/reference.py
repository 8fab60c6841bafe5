"""Writes docs/reference/ from the code: `make reference`. A test fails if those pages are out of date."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import tribranch
from tribranch import cli
from tribranch.agents.attempt import Attempt
from tribranch.agents.programs import Program
from tribranch.cli import imagectl
from tribranch.project.blocking import BlockingEnvironment, BlockingEpisode
from tribranch.project.task_files import TaskFile
from tribranch.settings import Settings
from tribranch.task.runtime import RuntimeFile
from tribranch.task.service import Service

FOLDER = Path(__file__).parents[1] / "docs/reference"
NOTICE = "This page is generated from the code by `make reference`."
PROMISES = """\
The names on this page are public, and so is whatever else the manual shows. Anything else may change in any release.

Tribranch makes two promises.

- A program that follows the manual of one release keeps working on the next. Where it has to change, the
  [changelog](../../CHANGELOG.md) gives the step.
- Runs, datasets, task files and runtimes that one release stored open whole in every later one. Each stored format has
  a version.
"""
MEMBERS: dict[type, str] = {
    tribranch.BaseRunner: "test_patch grade run_tests",
    tribranch.CommandResult: "exit_code stdout stderr status output",
    tribranch.Environment: "tool scenario make_prompt initialize shutdown load_tasks find tasks episode call_tool "
    "running blocking each run",
    tribranch.Episode: "start tools call_tool grade close setup_task apply patch run_tests run in_turn",
    tribranch.Outcome: "reward content info subscores verdicts",
    tribranch.Suite: "test_files test_command runner timeout fail_to_pass pass_to_pass ignore_tests ignore_skipped "
    "protect unprotect twins command",
    tribranch.Verdict: "suite runner weaker passed reason fail_to_pass pass_to_pass twinned twins_run discarded "
    "ignored flags notes log",
    BlockingEnvironment: "episode",
    BlockingEpisode: "call_tool grade patch close",
    Attempt: "tools call_tool",
}
"""To list a member here is to promise it."""


def sentence(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")


def table(*rows: tuple[str, ...]) -> str:
    head, *rest = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *rest])


def shown(value: object) -> str:
    is_empty = value is None or value is False or value is inspect.Parameter.empty or value in ((), "", {})
    return "" if is_empty else f"`{list(value) if isinstance(value, tuple) else value}`"


def choices(words: tuple[str, ...] | None) -> str:
    return f" One of {', '.join(f'`{word}`' for word in words)}." if words else ""


def commands() -> Iterator[str]:
    names = [name for name in cli.app if not name.startswith("-")]
    for name, app in [("imagectl", imagectl.app), *((f"tribranch {name}", cli.app[name]) for name in names)]:
        yield f"## {name}\n\n{sentence(app.help.partition('Parameters')[0])}"
        rows = [
            (
                f"`{'`, `'.join(one.names)}`",
                "required" if one.required else shown(one.field_info.default),
                sentence(one.parameter.help) + choices(one.get_choices()),
            )
            for one in app.assemble_argument_collection(
                default_parameter=cli.app.default_parameter, parse_docstring=True
            )
            if one.show
        ]
        yield table(("Argument", "Default", "Meaning"), *rows)


def field_texts(kind: type) -> dict[str, str]:
    """The string that stands under each field of a class."""
    body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0].body
    return {
        field.target.id: text.value.value
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def keys() -> Iterator[str]:
    files = {
        "Settings: `[tool.tribranch]` in pyproject.toml": Settings,
        "A task: `tasks/<id>.toml`": TaskFile,
        "A runtime: `runtimes/<name>.toml`": RuntimeFile,
        "A service: `[services.NAME]` in a runtime": Service,
        "An agent: `agents/<name>.toml`": Program,
    }
    for title, kind in files.items():
        texts = field_texts(tribranch.Suite) | field_texts(kind)
        rows = [
            (
                f"`{name}`",
                "required" if field.is_required() else shown(field.get_default(call_default_factory=True)),
                sentence(texts[name]),
            )
            for name, field in kind.model_fields.items()
        ]
        yield f"## {title}\n\n{table(('Key', 'Default', 'Meaning'), *rows)}"


def signature(name: str, function: object) -> str:
    """Without the annotations, which the source has."""
    given = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in given if one.name not in ("self", "cls")]
    text = re.sub(r"<(built-in )?function (\w+)[^>]*>", r"\2", str(inspect.Signature(bare)))
    return f"`{'await ' * inspect.iscoroutinefunction(function)}{name}{text}`"


def members(kind: type) -> Iterator[tuple[str, str | None]]:
    fields = field_texts(kind)
    for name in MEMBERS[kind].split():
        if name in fields:
            yield f"`{name}`", fields[name]
        elif isinstance(member := getattr(kind, name), property):
            yield f"`{name}`", member.__doc__
        else:
            yield signature(name, member), member.__doc__


def api() -> Iterator[str]:
    yield PROMISES.strip()
    exported = [getattr(tribranch, name) for name in tribranch.__all__]
    for thing in dict.fromkeys([*exported, *MEMBERS]):
        rows = list(members(thing)) if thing in MEMBERS else []
        lacking = [name for name, text in ((thing.__name__, thing.__doc__), *rows) if not text]
        assert not lacking, f"{thing.__name__} needs docstrings for: {lacking}"
        title = f"`{thing.__name__}`" if inspect.isclass(thing) else signature(thing.__name__, thing)
        yield f"## {title}\n\n{sentence(thing.__doc__)}"
        if rows:
            yield table(("Member", "Meaning"), *((name, sentence(text)) for name, text in rows))


def pages() -> dict[Path, str]:
    parts = {
        "commands": ("Commands", commands),
        "keys": ("Keys of files", keys),
        "python": ("The Python API", api),
    }
    return {
        FOLDER / f"{name}.md": "\n\n".join([f"# {title}", NOTICE, *make()]) + "\n"
        for name, (title, make) in parts.items()
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
