"""Drafts: having a model polish one, and writing again those that no person has edited."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tribranch.authoring.evidence import Evidence
from tribranch.authoring.prompts import messages
from tribranch.authoring.prompts.brief import Brief
from tribranch.authoring.prompts.draft import Draft
from tribranch.base import cache
from tribranch.base.concurrency import in_thread
from tribranch.base.logs import log
from tribranch.episode.scenario import TaskSource
from tribranch.errors import ModelError, TaskError, TribranchError
from tribranch.project.amending import amend
from tribranch.project.environment import Environment
from tribranch.project.task_files import FileSource, TaskFile
from tribranch.project.taskset import ScenarioCall
from tribranch.verify.suites import telling
from tribranch.verify.verifier import Verifier

if TYPE_CHECKING:
    from tribranch.agents.providers import Endpoint

MAX_TRIES = 3
_EDITED = "was edited, and stays as it is"
_INSTRUCTIONS = """\
Below is a draft of a bug report or feature request, and the tests that will judge the work. Rewrite the draft as a
user of the code would have filed it. Say what happens now and what should. Keep every name, signature, path,
example and exact message of the draft. State each rule that the tests check, in general words: add no example and no
tested value. Do not say how to make the change, and do not mention the tests. Reply with the report alone."""


def with_prompt(task: TaskFile, prompt: str) -> TaskFile:
    return task.model_copy(update={"draft": True, **as_drafted(prompt)})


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
        request += f"\n\nYou wrote:\n{prompt}\nMend this, and reply with the whole report:\n"
        request += "\n".join(faults)
    log.warning(f"The draft stands, since the model's last try would not do. {' '.join(faults)}")
    return draft


async def redraft(
    env: Environment, task: ScenarioCall, endpoint: "Endpoint | None" = None
) -> tuple[str, str]:
    """The task's id, and what became of it. Nothing else in its file changes."""
    try:
        outcome = await _redraft(env, env.find(task.scenario).source, endpoint)
    except TribranchError as error:
        outcome = f"failed: {env.settings.redact(str(error))}"
    return task.scenario, outcome


async def _redraft(env: Environment, source: TaskSource | None, endpoint: "Endpoint | None") -> str:
    if not (isinstance(source, FileSource) and is_our_draft(source.file)):
        return "is no draft of ours"
    if not await in_thread(is_untouched, env, source):
        return _EDITED
    if source.file.kind == "carved":  # Its prompt rests on the tests that its baseline shows.
        return "is up to date"
    brief, draft = await in_thread(_drafted, env, source)
    prompt = await _polished(endpoint, brief, draft)
    if prompt == source.prompt:
        return "is up to date"
    return "was redrafted" if replace_prompt(source.path, source.prompt, prompt) else _EDITED


def is_our_draft(file: TaskFile) -> bool:
    return file.draft and bool(file.commit or file.drafted)


def is_untouched(env: Environment, source: FileSource) -> bool:
    """A draft of the first release has no digest. It was the commit's message."""
    if source.file.drafted:
        return source.file.drafted == _digest(source.prompt)
    golden = source.trees(env.workspaces).golden
    mirror = env.workspaces.of(source.file.repo).mirror
    return source.prompt == messages.of_commit(mirror, mirror.original(golden))


def _drafted(env: Environment, source: FileSource) -> tuple[Brief, str]:
    verifier, *_ = telling(Verifier.all_of(env.workspaces, source.resolve(env.workspaces)))
    draft = Draft.of(Evidence(verifier, verifier.expectation), source.file)
    prompt = draft.write(draft.brief)
    if unfairness := draft.brief.unfairness(prompt):
        raise TaskError(f"The task {unfairness[0]}. {unfairness[1]}".strip())
    return draft.brief, prompt


def replace_prompt(path: Path, old: str, new: str) -> bool:
    """Only the prompt and its digest change. False if a person has changed the prompt in the meantime."""
    return amend(path, {"prompt": old}, as_drafted(new))


def as_drafted(prompt: str) -> dict[str, object]:
    return {"prompt": prompt, "drafted": _digest(prompt)}


def _digest(prompt: str) -> str:
    return cache.key(prompt)[:12]
