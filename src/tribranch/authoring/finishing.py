"""What every new task gets, whatever its source: generated tests, a prompt, hints, and the packages that guard it."""

from dataclasses import replace

from tribranch.authoring.dropped import Dropped
from tribranch.authoring.prompts.brief import Brief
from tribranch.authoring.prompts.draft import probing_for
from tribranch.authoring.prompts.drafts import with_prompt
from tribranch.authoring.sources import NewTask
from tribranch.authoring.strengthening.strengthen import Strengthened, strengthened
from tribranch.project.task_files import guarded_roots


def finished(task: NewTask) -> NewTask:
    """The task with its generated tests, and with a prompt that shows what they ask for."""
    if not (draft := task.draft):
        return task
    told = draft.write(draft.brief)
    briefs = []
    stronger = Strengthened()
    for first in (draft.brief, *draft.others):
        own = strengthened(first, told, probing_for(task.file))
        briefs.append(Brief(own.evidence, first.showing) if own.evidence else first)
        stronger += own
    brief, *others = briefs
    prompt = "\n".join([draft.write(brief), *(other.further_examples for other in others)])
    if unfairness := next(filter(None, (one.unfairness(prompt) for one in briefs)), None):
        raise Dropped(*unfairness)
    fields: dict[str, object] = {"prompt": prompt, "hints": brief.hints}
    if not task.file.has_guard:
        trial = brief.evidence.trial
        fields["guards"] = guarded_roots(brief.evidence.mirror, trial.trees, [trial.suite]) or None
    file, patches = stronger.added_to(task.file.model_copy(update=fields), task.id)
    return replace(
        task,
        file=with_prompt(file, prompt),
        patches={**task.patches, **patches},
        draft=replace(draft, brief=brief, others=others),
        summary=task.summary
        and f"{task.summary}, {stronger.lookalikes} look-alikes, {stronger.probes} probes",
    )
