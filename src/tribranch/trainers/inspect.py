"""Tasks as a task of Inspect's. It needs the extra `inspect`."""

import json
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ContentReasoning, ModelOutput, execute_tools
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCall, ToolDef, ToolParams

from tribranch.agents import habits
from tribranch.base.concurrency import in_thread
from tribranch.errors import ModelError
from tribranch.project.blocking import BlockingEnvironment, BlockingEpisode


def inspect_task(
    session: BlockingEnvironment,
    ids: Sequence[str] | None = None,
    *,
    hints: bool | int = False,
    **options: Any,
) -> Task:
    """The options are those of Inspect's Task, such as `solver` and `message_limit`.

    `hints` is True for all of a task's hints, or a number for the first few.
    A fault is the sample's error. It has no score, and takes no part in the metrics.
    """
    tasks = {task.scenario: task for task in session.env.tasks(ids, hints=hints)}
    episodes: dict[str, BlockingEpisode] = {}

    @solver
    def start_episode() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            task = tasks[str(state.sample_id)]
            episode = episodes[state.uuid] = await in_thread(
                partial(session.episode, task.scenario, **task.args)
            )
            state.user_prompt.text = episode.prompt
            state.tools = [_tool(episode, **described).as_tool() for described in episode.tools]
            return state

        return solve

    @solver
    def use_tools() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            return await _converse(state, generate, episodes[state.uuid].tools)

        return solve

    @scorer(metrics=[mean(), stderr()])
    def hidden_tests() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            if fault := _fault(state):
                raise ModelError(f"The model gave no answer: {fault}.")
            episode = episodes[state.uuid]
            outcome = await in_thread(episode.grade, _last_words(state.output))
            patch = (await in_thread(episode.patch)).decode(errors="replace")
            return Score(
                value=outcome.reward,
                answer=patch,
                explanation=outcome.info.get("reason"),
                metadata=outcome.info,
            )

        return score

    async def close(state: TaskState) -> None:
        if episode := episodes.pop(state.uuid, None):
            await in_thread(episode.close)

    env = session.env
    samples = [Sample(env.find(name).description or name, id=name) for name in tasks]
    defaults: dict[str, Any] = {
        "name": env.name,
        "solver": use_tools(),
        "fail_on_error": False,
        "message_limit": 500,
    }
    return Task(
        dataset=samples, setup=start_episode(), scorer=hidden_tests(), cleanup=close, **defaults | options
    )


async def _converse(state: TaskState, generate: Generate, tools: list[dict[str, Any]]) -> TaskState:
    """Inspect's own loop, but for the habits of servers that it does not know."""
    while True:
        try:
            state = await generate(state)
        except RuntimeError as error:
            # The error's own text quotes the conversation, which may hold any words.
            said = getattr(error, "provider_message", None) or ""
            if not habits.is_context_full(getattr(error, "status_code", None), said):
                raise
            state.output = ModelOutput.from_content(str(state.model), said, "model_length")
            return state
        message = state.output.message
        if state.completed or state.output.stop_reason not in ("stop", "tool_calls"):
            return state
        _, functions = habits.split_calls(message.text.strip() or _reasoning(message), tools)
        if not functions:
            return state
        message.tool_calls = [
            ToolCall(uuid.uuid4().hex, function["name"], json.loads(function["arguments"]))
            for function in functions
        ]
        results = await execute_tools(state.messages, state.tools)
        state.messages += results.messages


def _fault(state: TaskState) -> str | None:
    """Why `eval` would not grade a conversation that ended so."""
    output = state.output
    if not output.choices:
        return None
    message = output.message
    has_worked = any(earlier.role == "tool" for earlier in state.messages)
    is_silent = not (message.text.strip() or message.tool_calls)
    match output.stop_reason:
        case "unknown":
            return "its server broke the reply off"
        case "content_filter" if not _is_refusal(state):
            return "the service blocked this conversation"
        case "model_length" if not (has_worked or _has_written(output)):
            return "the prompt alone is too long for it"
        case "tool_calls" if not message.tool_calls:
            return "its server lost a tool call"
        case "stop" if is_silent and habits.holds_a_call(_reasoning(message)):
            return "its server left a tool call inside the reasoning"
        case "stop" if is_silent and not (has_worked and (_has_written(output) or _reasoning(message))):
            return "the reply was empty"
    return None


def _is_refusal(state: TaskState) -> bool:
    """Inspect has one word for a model that refuses and a service that blocks. Only the first is a reply."""
    details = state.output.choices[0].stop_details
    is_reply = state.output.usage is not None and not state.output.error
    return is_reply and (details.type == "refusal" if details else state.model.api == "anthropic")


def _has_written(output: ModelOutput) -> bool:
    return bool(output.usage and output.usage.output_tokens)


def _last_words(output: ModelOutput) -> str | None:
    """Where the context was full, Inspect puts the server's error in the place of a reply."""
    if not output.choices or output.message.tool_calls:
        return None
    if output.stop_reason == "model_length" and not _has_written(output):
        return None
    return output.completion


def _reasoning(message: ChatMessageAssistant) -> str:
    return "".join(part.reasoning for part in message.content_list if isinstance(part, ContentReasoning))


def _tool(episode: BlockingEpisode, name: str, description: str, parameters: dict[str, Any]) -> ToolDef:
    async def execute(**kwargs: Any) -> str:
        return str(await in_thread(episode.call_tool, name, kwargs))

    # Inspect insists on a description for each parameter.
    fields = {key: {"description": key} | field for key, field in parameters.get("properties", {}).items()}
    schema = ToolParams.model_validate({"properties": fields, "required": parameters.get("required", [])})
    # The tools cut their own output, and Inspect would cut it again at 16 KiB.
    return ToolDef(execute, name, description or name, schema, parallel=False, max_output=0)
