"""Tasks as a task of Inspect's. It needs the extra `inspect`."""

from collections.abc import Sequence
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolDef, ToolParams

from tribranch.base.concurrency import in_thread
from tribranch.errors import ModelError
from tribranch.project.blocking import BlockingEnvironment, BlockingEpisode


def inspect_task(session: BlockingEnvironment, ids: Sequence[str] | None = None, **options: Any) -> Task:
    """The options are those of Inspect's Task, such as `solver` and `message_limit`.

    A fault is the sample's error. It has no score, and takes no part in the metrics.
    """
    episodes: dict[str, BlockingEpisode] = {}

    @solver
    def start_episode() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            episode = episodes[state.uuid] = await in_thread(session.episode, str(state.sample_id))
            state.user_prompt.text = episode.prompt
            state.tools = [_tool(episode, **described).as_tool() for described in episode.tools]
            return state

        return solve

    @scorer(metrics=[mean(), stderr()])
    def hidden_tests() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            if state.output.choices and state.output.stop_reason in ("unknown", "content_filter"):
                raise ModelError(f"The model's server broke its reply off: {state.output.stop_reason}.")
            episode = episodes[state.uuid]
            outcome = await in_thread(episode.grade, state.output.completion or None)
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
    samples = [
        Sample(env.find(task.scenario).description or task.scenario, id=task.scenario)
        for task in env.tasks(ids)
    ]
    defaults: dict[str, Any] = {"name": env.name, "fail_on_error": False, "message_limit": 500}
    return Task(
        dataset=samples, setup=start_episode(), scorer=hidden_tests(), cleanup=close, **defaults | options
    )


def _tool(episode: BlockingEpisode, name: str, description: str, parameters: dict[str, Any]) -> ToolDef:
    async def execute(**kwargs: Any) -> str:
        return str(await in_thread(episode.call_tool, name, kwargs))

    # Inspect insists on a description for each parameter.
    fields = {key: {"description": key} | field for key, field in parameters.get("properties", {}).items()}
    schema = ToolParams.model_validate({"properties": fields, "required": parameters.get("required", [])})
    return ToolDef(execute, name, description or name, schema, parallel=False)
