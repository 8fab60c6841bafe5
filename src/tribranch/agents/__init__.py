"""Agents: an async function that works on an Attempt, and returns its last words."""

import importlib
import inspect
from collections.abc import Awaitable, Callable

from tribranch.agents.attempt import AgentConfig, Attempt
from tribranch.base.concurrency import in_thread
from tribranch.errors import TaskError, UsageError, suggest
from tribranch.settings import Settings

Agent = Callable[[Attempt], Awaitable[str | None]]
NAMES = ("model", "oracle", "noop", "mini-swe-agent")


async def noop(attempt: Attempt) -> None:
    """Changes nothing."""


async def oracle(attempt: Attempt) -> None:
    """Submits golden."""
    episode = attempt.episode
    if episode.trees:
        await in_thread(episode.apply)
    elif "validate_mode" not in episode.arguments:
        raise TaskError(
            f"{episode.scenario.name!r} has no repository and no `validate_mode`, so it has no oracle."
        )


def resolve(config: AgentConfig, settings: Settings) -> Agent:
    """Raises UsageError, before any work is done, for an agent that cannot run."""
    match config.name:
        case "noop":
            return noop
        case "oracle":
            return oracle
        case "model" | "mini-swe-agent":
            from tribranch.agents.providers import Endpoint

            endpoint = Endpoint.of(config.model, settings)
            if config.name == "model":
                from tribranch.agents.model import ModelAgent

                return ModelAgent(endpoint)
            from tribranch.agents.mini import MiniSweAgent

            return MiniSweAgent(endpoint)
    return _users_own(config.name)


def _users_own(name: str) -> Agent:
    module, colon, attribute = name.partition(":")
    if not colon:
        raise UsageError(
            f"Unknown agent {name!r}.{suggest(name, NAMES)} Use {', '.join(NAMES)} or module:function."
        )
    try:
        agent: Agent = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise UsageError(f"Cannot load the agent {name!r}: {type(error).__name__}: {error}") from error
    if not (inspect.iscoroutinefunction(agent) or inspect.iscoroutinefunction(type(agent).__call__)):
        raise UsageError(f"The agent {name!r} must be an `async def` that takes one argument, the attempt.")
    return agent
