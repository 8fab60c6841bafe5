"""Drafts: having a model polish one, and writing again those that no person has edited."""

import re
import tomllib
from collections.abc import Callable
from typing import TYPE_CHECKING

from tribranch.authoring.evidence import Evidence
from tribranch.authoring.prompts import messages
from tribranch.authoring.prompts.brief import Brief
from tribranch.base import cache
from tribranch.base.concurrency import in_thread
from tribranch.base.logs import log
from tribranch.base.output import write
from tribranch.base.text import read_text
from tribranch.errors import ModelError, TribranchError
from tribranch.project.environment import Environment
from tribranch.project.task_files import FileSource, TaskFile
from tribranch.project.taskset import ScenarioCall
from tribranch.verify.suites import telling
from tribranch.verify.verifier import Verifier

if TYPE_CHECKING:
    from tribranch.agents.providers import Endpoint

MAX_TRIES = 3
_INSTRUCTIONS = """\
Below is a draft of a bug report or feature request, and the tests that will judge the work. Rewrite the draft as a
user of the code would have filed it. Say what happens now and what should. Keep every name, signature, path and
exact message of the draft. State each rule that the tests check, in general words: add no example and no tested
value. Do not say how to make the change, and do not mention the tests. Reply with the report alone."""


def with_prompt(task: TaskFile, prompt: str) -> TaskFile:
    return task.model_copy(update={"prompt": prompt, "draft": True, "drafted": _digest(prompt)})


async def polished(
    endpoint: "Endpoint | None", brief: Brief, draft: str, redact: Callable[[str], str]
) -> str:
    """A new task is written whatever the model does, since `redraft` can polish it later."""
    try:
        return await _polished(endpoint, brief, draft)
    except ModelError as error:
        log.warning(
            f"The draft stands, since the model failed. `tribranch redraft --model` asks again. {redact(str(error))}"
        )
        return draft


async def _polished(endpoint: "Endpoint | None", brief: Brief, draft: str) -> str:
    """The model never sees the fix. It is told what is wrong with each try, and if none will do the draft stands."""
    if endpoint is None:
        return draft
    from tribranch.agents.model import complete

    request = f"{_INSTRUCTIONS}\n\nThe draft:\n{draft}\nThe tests:\n{brief.evidence.usage.text[:30_000]}"
    for _ in range(MAX_TRIES):
        prompt = (await complete(endpoint, request)).strip() + "\n"
        if not (faults := await in_thread(brief.faults, prompt)):
            return prompt
        request += f"\n\nYou wrote:\n{prompt}\nMend this, and reply with the whole report:\n" + "\n".join(
            faults
        )
    log.warning(f"The draft stands, since the model's last try would not do. {' '.join(faults)}")
    return draft


async def redraft(
    env: Environment, task: ScenarioCall, endpoint: "Endpoint | None" = None
) -> tuple[str, str]:
    """The task's id, and what became of it. Nothing else in its file changes."""
    source = env.find(task.scenario).source
    try:
        if (
            not isinstance(source, FileSource)
            or not source.draft
            or not (source.file.commit or source.file.drafted)
        ):
            return task.scenario, "is no draft of ours"
        if not await in_thread(_is_untouched, env, source):
            return task.scenario, "was edited, and stays as it is"
        brief, draft = await in_thread(_drafted, env, source)
        prompt = await _polished(endpoint, brief, draft)
    except TribranchError as error:
        return task.scenario, f"failed: {env.settings.redact(str(error))}"
    if prompt == source.prompt:
        return task.scenario, "is up to date"
    return task.scenario, "was redrafted" if _replace(source, prompt) else "was edited, and stays as it is"


def _is_untouched(env: Environment, source: FileSource) -> bool:
    """A draft of the first release has no digest. It was the commit's message."""
    if source.file.drafted:
        return source.file.drafted == _digest(source.prompt)
    golden, mirror = source.trees(env.workspaces).golden, env.workspaces.of(source.file.repo).mirror
    return source.prompt == messages.of_commit(mirror, mirror.original(golden))


def _drafted(env: Environment, source: FileSource) -> tuple[Brief, str]:
    verifier, *_ = telling(Verifier.all_of(env.workspaces, source.resolve(env.workspaces)))
    brief = Brief(Evidence(verifier, verifier.expectation))
    if source.file.commit:
        return brief, brief.of_commit(verifier.workspaces.mirror.original(verifier.trees.golden))
    return brief, brief.of_injected(source.file.kind)


def _replace(source: FileSource, prompt: str) -> bool:
    """The file is read again, since a person may have been at it in the meantime."""
    text = read_text(source.path)
    ending, text = "\r\n" if "\r\n" in text else "\n", text.replace("\r\n", "\n")
    start = next((found.start() for found in re.finditer(r"(?m)^prompt *=", text)), len(text))
    ends = (found.end() for found in re.compile(r"""["'][ \t]*(#.*)?(\n|\Z)""").finditer(text, start))
    if (
        end := next((end for end in ends if _parsed(text[start:end]) == {"prompt": source.prompt}), None)
    ) is None:
        return False
    before, after = (re.sub(r"(?m)^drafted *=.*\n?", "", part) for part in (text[:start], text[end:]))
    text = before + TaskFile.line("prompt", prompt) + TaskFile.line("drafted", _digest(prompt)) + after
    write(source.path, text.replace("\n", ending).encode())
    return True


def _parsed(text: str) -> dict[str, object]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def _digest(prompt: str) -> str:
    return cache.key(prompt)[:12]
