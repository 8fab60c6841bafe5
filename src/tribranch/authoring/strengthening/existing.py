"""Strengthening a task that exists: its file gains the guard and generated tests, and a draft gains its probes."""

from dataclasses import dataclass

from tribranch.authoring.evidence import Evidence, Failing
from tribranch.authoring.prompts import drafts
from tribranch.authoring.prompts.brief import Brief
from tribranch.authoring.prompts.draft import Probing, probing_for
from tribranch.authoring.prompts.showing import Showing
from tribranch.authoring.strengthening.strengthen import strengthened
from tribranch.base.concurrency import in_thread
from tribranch.base.output import write
from tribranch.errors import TaskError, TribranchError
from tribranch.project.amending import amend
from tribranch.project.environment import Environment
from tribranch.project.task_files import FileSource, TaskFile
from tribranch.project.taskset import ScenarioCall
from tribranch.verify.guard import with_guard
from tribranch.verify.suites import telling
from tribranch.verify.verifier import Verifier

_MOST_TESTS = 100
_OF_THE_GUARD = {"test_files", "test_command", "root", "unprotect", "ignore_tests", "pass_to_pass"}


@dataclass(frozen=True)
class Gain:
    task: str
    older_tests: int = 0
    lookalikes: int = 0
    probes: int = 0
    remark: str = ""
    has_failed: bool = False


async def strengthen(env: Environment, task: ScenarioCall) -> Gain:
    source = env.find(task.scenario).source
    if not isinstance(source, FileSource):
        return Gain(task.scenario, remark="It is no task file, so it stays as it is.")
    try:
        return await in_thread(_strengthen, env, source)
    except (TribranchError, OSError) as error:
        return Gain(task.scenario, remark=env.settings.redact(str(error)), has_failed=True)


def _strengthen(env: Environment, source: FileSource) -> Gain:
    file = source.file
    verifiers = Verifier.all_of(env.workspaces, source.resolve(env.workspaces))
    own, *_ = telling(verifiers)
    verifier = own if file.has_guard or len(verifiers) > 1 else own.with_suite(with_guard(own))
    older_tests = len(verifier.expectation.required - own.expectation.required)
    if older_tests:
        file = file.model_copy(update=verifier.suite.model_dump(include=_OF_THE_GUARD))
    if file.generated_tests:
        _save(source, file, {})
        return Gain(source.id, older_tests, remark="It had generated tests already.")

    probing = _probing(env, source)
    evidence = Evidence(verifier, verifier.expectation)
    stronger = strengthened(
        Brief(evidence, Showing(elsewhere=_likeliest_shown(evidence, file))), file.prompt, probing
    )
    file, patches = stronger.added_to(file, source.id)
    if stronger.evidence and (section := Brief(stronger.evidence).edge_cases):
        file = file.model_copy(update=drafts.as_drafted(f"{file.prompt.rstrip()}\n\n{section}\n"))
    _save(source, file, patches)
    remark = "Its prompt is a person's, so it gets no probes." if probing != probing_for(file) else ""
    return Gain(source.id, older_tests, stronger.lookalikes, stronger.probes, remark)


def _likeliest_shown(evidence: Evidence, file: TaskFile) -> list[Failing]:
    """The prompt may show any test. Those come first whose examples it holds."""

    def is_unshown(test: Failing) -> bool:
        example = evidence.example(test)
        return not (example and example.without_context in file.prompt)

    return sorted(evidence.failing[:_MOST_TESTS], key=is_unshown)


def _probing(env: Environment, source: FileSource) -> Probing:
    """A probe has to be shown, and only a draft that no person has touched is ours to add to."""
    if not (drafts.is_our_draft(source.file) and drafts.is_untouched(env, source)):
        return "none"
    return probing_for(source.file)


def _save(source: FileSource, file: TaskFile, patches: dict[str, bytes]) -> None:
    changed = {key: value for key, value in file if value != getattr(source.file, key)}
    for name, patch in patches.items():
        write(source.path.parent / name, patch)
    if changed and not (TaskFile.read(source.path) == source.file and amend(source.path, {}, changed)):
        raise TaskError("Its file was edited in the meantime, and stays as it is. Run the command again.")
