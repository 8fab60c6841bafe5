"""What both commands share. Exit status: 0 all well, 1 a check failed or an episode erred, 2 wrong usage."""

import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, TypeVar

from cyclopts import App, CycloptsError, Parameter, validators

from tribranch import __version__
from tribranch.task.selection import Selection

Ids = Annotated[list[str] | None, Parameter(consume_multiple=True, help="Only the tasks with these ids.")]
Sandbox = Annotated[
    Literal["auto", "bwrap", "docker", "modal", "uid"] | None,
    Parameter(help="Where the agent and the tests run. By default, the `sandbox` setting."),
]
Protocol = Annotated[
    Literal["hud-0.5", "hud-0.6"] | None,
    Parameter(help="The version of HUD to speak. By default, the `protocol` setting."),
]
Positive = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Limit = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
Amount = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]
AtOnce = Annotated[Limit, Parameter(help="How many to work on at once. By default, one for each processor.")]
OnCluster = Annotated[bool, Parameter(help="Do the work on the Ray cluster at RAY_ADDRESS.")]
Polisher = Annotated[str | None, Parameter(help="A model to polish the prompts. By default none is used.")]
AgentName = Annotated[
    str,
    Parameter(
        help="model (our own loop), claude-code, codex, mini-swe-agent, oracle (submits the golden fix), "
        "noop (changes nothing), the name of a file in agents/, or module:function."
    ),
]
Model = Annotated[
    str | None,
    Parameter(help="The model, such as claude-sonnet-5-5 (the default), gpt-4o or openrouter/vendor/model."),
]
MaxSteps = Annotated[Positive, Parameter(help="Stop the agent after this many replies of the model.")]
MaxSeconds = Annotated[
    float | None, Parameter(help="Stop the agent after this many seconds. By default, an hour.")
]
MaxCost = Annotated[
    float | None, Parameter(help="Stop the agent once one episode has cost this many dollars.")
]
MaxParallel = Annotated[
    int | None,
    Parameter(
        validator=validators.Number(gte=1),
        help="Episodes at once. By default 8, or with no model one for each processor.",
    ),
]
Remote = Annotated[bool, Parameter(help="Play the episodes on the Ray cluster at RAY_ADDRESS.")]
Dataset = Annotated[
    Path | None, Parameter(alias="-d", help="The folder of a project or a dataset. By default, this folder.")
]
Choice = Annotated[Selection | None, Parameter(name="*", group="Choosing tasks")]

T = TypeVar("T")


def make_app(name: str, about: str) -> App:
    return App(
        name=name,
        help=about,
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )


def run(app: App) -> NoReturn:
    try:
        status = app(exit_on_error=False)
    except CycloptsError:
        status = 2
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        status = _report(error)
    sys.exit(status or 0)


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C and SIGTERM cancel the work, which unwinds, and then raise KeyboardInterrupt."""
    import asyncio
    import signal

    async def main() -> T:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _report(error: Exception) -> int:
    from tribranch.base.logs import log
    from tribranch.errors import TribranchError, UsageError

    if not isinstance(error, TribranchError | OSError):
        raise error
    log.error(str(error))
    return 2 if isinstance(error, UsageError) else 1
