"""Tasks as environments for TRL's GRPOTrainer. Nothing here imports TRL."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

from tribranch.base.logs import log
from tribranch.errors import TribranchError, UsageError
from tribranch.project.blocking import BlockingEnvironment, BlockingEpisode
from tribranch.project.environment import Environment

RewardFunction = Callable[..., Any]
_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict}
_DROPPED = "The environment has failed, and this rollout will be dropped. Stop here."


def rows(
    env: Environment, ids: Sequence[str] | None = None, *, hints: bool | int = False
) -> list[dict[str, Any]]:
    """The training set, for `datasets.Dataset.from_list`. `reset` adds each task's prompt to the empty message.

    `hints` is True for all of a task's hints, or a number for the first few.
    """
    found = []
    for task in env.tasks(ids, hints=hints):
        row = {"prompt": [{"role": "user", "content": ""}], "scenario": task.scenario}
        found.append({**row, "args": task.args} if hints else row)
    return found


def environment_factory(session: BlockingEnvironment) -> Callable[[], Any]:
    """For GRPOTrainer's argument of that name. TRL takes a class's methods for tools, so one is made here."""
    tools = {
        name: _method(name, tool.description, tool.parameters)
        for name, tool in session.env.toolbox.tools.items()
    }
    if taken := tools.keys() & {"reset", "get_reward"}:
        raise UsageError(f"TRL keeps the name {taken.pop()!r} for itself. Rename that tool.")
    return type("Tribranch", (_Rollout,), {"_session": session, **tools})


def reward_funcs(*functions: RewardFunction) -> list[RewardFunction]:
    """For GRPOTrainer's argument of that name: one that adds nothing, and then your own.

    The first grades each rollout on the model's last words, which TRL shows only to a reward function. Yours
    give None for a rollout that a fault has dropped, since TRL would otherwise sum it as if it had earned 0.
    """
    return [last_words, *map(_unless_dropped, functions)]


def last_words(completions: list[Any], environments: list[Any], **_: Any) -> list[None]:
    for completion, rollout in zip(completions, environments, strict=True):
        last = completion[-1]
        if isinstance(rollout, _Rollout):
            has_ended = last["role"] == "assistant" and not last.get("tool_calls")
            rollout._grade(last.get("content") if has_ended else None)
    return [None] * len(completions)


def _unless_dropped(function: RewardFunction) -> RewardFunction:
    def kept(rewards: list[float | None], rollouts: list[Any]) -> list[float | None]:
        return [
            None if isinstance(rollout, _Rollout) and rollout.get_reward() is None else reward
            for reward, rollout in zip(rewards, rollouts, strict=True)
        ]

    def at_once(**columns: Any) -> list[float | None]:
        return kept(function(**columns), columns["environments"])

    async def awaited(**columns: Any) -> list[float | None]:
        return kept(await function(**columns), columns["environments"])

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    guarded = awaited if is_async else at_once
    guarded.__name__ = getattr(function, "__name__", type(function).__name__)
    return guarded


class _Rollout:
    """TRL uses each one for many episodes in turn, and never closes it."""

    _session: ClassVar[BlockingEnvironment]

    def __init__(self) -> None:
        self._episode: BlockingEpisode | None = None
        """None once it is graded, or a fault has dropped the rollout."""
        self._reward: float | None = None
        self._calls = ThreadPoolExecutor(1, "rollout")
        """TRL starts all the calls of a turn at once. They run in the order in which the model wrote them."""

    def reset(self, scenario: str, args: dict[str, Any] | None = None, **_: Any) -> str:
        self._end()
        self._reward = None
        # A dataset gives every row the keys of all rows, and fills the gaps with None.
        arguments = {name: value for name, value in (args or {}).items() if value is not None}
        try:
            self._episode = self._session.episode(scenario, **arguments)
        except UsageError:
            raise
        except TribranchError as error:
            self._end(error)
        return self._episode.prompt if self._episode else _DROPPED

    def get_reward(self) -> float | None:
        """TRL leaves a reward of None out of its group's baseline."""
        self._grade(None)
        return self._reward

    def _grade(self, answer: str | None) -> None:
        try:
            if self._episode:
                self._reward = self._episode.grade(answer).reward
        except TribranchError as error:
            self._end(error)
        finally:
            self._end()

    def _call(self, name: str, arguments: dict[str, Any]) -> str:
        """TRL would show an exception to the model, and go on to score the rollout."""
        try:
            return str(self._episode.call_tool(name, arguments)) if self._episode else _DROPPED
        except TribranchError as error:
            self._end(error)
            return _DROPPED

    def _end(self, fault: TribranchError | None = None) -> None:
        if fault:
            log.warning(f"A rollout is dropped, for a {fault.boundary} error: {fault}")
        episode = self._episode
        self._episode = None
        if episode:
            episode.close()


def _method(name: str, description: str | None, schema: dict[str, Any]) -> Callable[..., Awaitable[str]]:
    """TRL describes a tool from its type hints and its docstring, in Google's style."""

    async def method(self: _Rollout, /, **arguments: Any) -> str:
        return await asyncio.wrap_future(self._calls.submit(self._call, name, arguments))

    fields = schema.get("properties", {})
    required = schema.get("required", ())
    parameters = [
        inspect.Parameter(
            key,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if key in required else field.get("default"),
            annotation=_hint(field),
        )
        for key, field in fields.items()
    ]
    described = "".join(
        f"\n    {key}: {' '.join(field.get('description', key).split())}" for key, field in fields.items()
    )
    method.__name__ = name
    method.__doc__ = (description or name) + (f"\n\nArgs:{described}" if fields else "")
    method.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    vars(method)["__signature__"] = inspect.Signature([own, *parameters])
    return method


def _hint(field: dict[str, Any]) -> Any:
    field = next((option for option in field.get("anyOf", ()) if option.get("type") != "null"), field)
    if field.get("type") == "array":
        return list[_hint(field.get("items", {}))]  # type: ignore[misc]
    return _TYPES.get(field.get("type", ""), str)
