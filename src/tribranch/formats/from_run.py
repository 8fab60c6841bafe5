"""What a run can be made into. Each function gives rows, and a line for each thing that was left out."""

from collections.abc import Iterable, Iterator
from typing import Any

from tribranch.agents.tokens import Sampled, sequences
from tribranch.agents.trajectory import Step
from tribranch.errors import UsageError
from tribranch.project.taskset import ScenarioCall, taskset_rows
from tribranch.runs.calls import read_calls
from tribranch.runs.stats import passes, rewards_by_task
from tribranch.runs.store import Run

Rows = tuple[Iterable[dict[str, Any]], list[str]]


def rollouts(run: Run, tasks: dict[str, ScenarioCall]) -> Rows:
    """Chat messages in OpenAI's shape. The attempts at one task share a group id."""
    rows = []
    unscored = 0
    for task, attempt, folder in run.attempts():
        if task not in tasks:
            continue
        result = folder.short_result()
        trajectory = folder.trajectory()
        if result is None or result.reward is None or trajectory is None:
            unscored += 1
            continue
        messages = []
        for step in trajectory.steps:
            messages += _messages(step)
        rows.append(
            {
                "group_id": task,
                "attempt": attempt,
                "reward": result.reward,
                "stop_reason": result.stop_reason,
                "model": trajectory.agent.model_name,
                "tools": trajectory.agent.tool_definitions or [],
                "messages": messages,
            }
        )
    losses = ["Images are left out. For token ids and log probabilities, see `export tokens`."]
    if unscored:
        losses.append(f"{unscored} episodes have no reward, and are left out.")
    return rows, losses


def _messages(step: Step) -> list[dict[str, Any]]:
    message: dict[str, Any] = {
        "role": "assistant" if step.source == "agent" else step.source,
        "content": step.message,
    }
    if step.reasoning_content:
        message["reasoning_content"] = step.reasoning_content
    if not step.tool_calls:
        return [message]
    message["tool_calls"] = [
        {
            "id": call.tool_call_id,
            "type": "function",
            "function": {"name": call.function_name, "arguments": call.written},
        }
        for call in step.tool_calls
    ]
    replies = step.observation.results if step.observation else ()
    return [
        message,
        *(
            {"role": "tool", "tool_call_id": reply.source_call_id, "content": reply.content}
            for reply in replies
        ),
    ]


def tokens(run: Run, tasks: dict[str, ScenarioCall]) -> Rows:
    """A row for each sequence of tokens. The rows are made as they are written, and so are the losses."""
    if not run.manifest.agent.tokens:
        raise UsageError(f"{run.path} holds no token ids. Make a run with: tribranch eval --tokens")
    losses: list[str] = []

    def rows() -> Iterator[dict[str, Any]]:
        left_out = 0
        split = 0
        for task, attempt, folder in run.attempts():
            if task not in tasks:
                continue
            result = folder.short_result()
            path = folder.path / "calls.jsonl"
            if result is None or result.reward is None or not path.exists():
                left_out += 1
                continue
            replies = (call["response"] for call in read_calls(path) if not call["error"])
            found = sequences(filter(None, map(Sampled.of, replies)))
            if len(found) > 1:
                split += 1
            about = {"reward": result.reward, "group_id": task, "attempt": attempt}
            yield from (vars(one) | about | {"sequence": number} for number, one in enumerate(found, 1))
        if left_out:
            losses.append(f"{left_out} episodes have no reward or no model call, and are left out.")
        if split:
            losses.append(
                f"{split} episodes take several rows, since a prompt did not extend the tokens before it."
            )

    return rows(), losses


def rated_tasks(run: Run, tasks: dict[str, ScenarioCall], *, only_mixed: bool) -> Rows:
    """With their solve rates. Only those whose attempts differ in reward give a trainer an advantage to learn from."""
    rewards = rewards_by_task(run.short_results())
    rates = {name: passes(earned) / len(earned) for name, earned in rewards.items()}
    kept = {
        name: task for name, task in tasks.items() if len(set(rewards.get(name, ()))) > 1 or not only_mixed
    }
    losses = [f"{len(tasks) - len(kept)} tasks have no two different rewards, and are left out."]
    return taskset_rows(run.manifest.environment_name, kept, rates), losses if only_mixed else []


def predictions(run: Run, tasks: dict[str, ScenarioCall], attempt: int) -> Rows:
    manifest = run.manifest
    rows = []
    losses = []
    if manifest.group > 1:
        losses.append(f"Only attempt {attempt} of {manifest.group} is written: see --attempt.")
    for name, task in tasks.items():
        folder = run.attempt(name, attempt)
        if folder.work() is None:
            losses.append(f"{name}: it has no submission.")
            continue
        try:
            patch = folder.patch().decode()
        except UnicodeDecodeError:
            losses.append(f"{name}: its patch is not UTF-8, which JSON cannot hold.")
            continue
        rows.append(
            {
                "instance_id": task.scenario,
                "model_name_or_path": manifest.agent.model or manifest.agent.name,
                "model_patch": patch,
            }
        )
    return rows, losses
