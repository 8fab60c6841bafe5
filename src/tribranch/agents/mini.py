"""mini-swe-agent itself, with its own prompts: its loop runs on the host, its commands in our sandbox."""

import os
import platform
import shlex
import time
from typing import Any, cast

import yaml
from anyio import from_thread

from tribranch.agents.attempt import Attempt
from tribranch.agents.providers import Endpoint
from tribranch.agents.retries import RequestFailed, ask
from tribranch.agents.trajectory import Metrics, ToolCall
from tribranch.base import cache
from tribranch.base.concurrency import in_thread
from tribranch.errors import UsageError

# Both packages read these when they are imported: no banner, no settings of the user's, no download.
os.environ.setdefault("MSWEA_SILENT_STARTUP", "1")
os.environ.setdefault("MSWEA_GLOBAL_CONFIG_DIR", str(cache.folder("mini-swe-agent")))
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
try:
    import litellm
    import minisweagent
    from litellm.cost_calculator import completion_cost
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.exceptions import LimitsExceeded, Submitted
    from minisweagent.models.litellm_model import LitellmModel
    from minisweagent.models.utils.actions_toolcall import BASH_TOOL
except ImportError:
    raise UsageError(
        "mini-swe-agent is not installed. Add it: uv pip install 'mini-swe-agent>=2.4,<3'"
    ) from None

litellm.suppress_debug_info = True
_DONE = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_MAX_OUTPUT_BYTES = 200_000


class MiniSweAgent:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._config = yaml.safe_load((minisweagent.package_dir / "config/mini.yaml").read_text())

    async def __call__(self, attempt: Attempt) -> str | None:
        bridge = _Bridge(attempt, self._config["environment"].get("env", {}))
        model = _Model(bridge, self._endpoint, self._config["model"])
        agent = DefaultAgent(model, bridge, **self._config["agent"] | {"step_limit": 0, "cost_limit": 0})
        return (await in_thread(agent.run, attempt.prompt)).get("submission") or None


class _Bridge:
    """mini-swe-agent's environment. Its methods are called on the agent's thread, and go back to the loop."""

    config: Any = None

    def __init__(self, attempt: Attempt, variables: dict[str, str]) -> None:
        self.attempt = attempt
        self.step = 0
        self._variables = [f"{name}={value}" for name, value in variables.items()]

    def execute(self, action: dict[str, Any], cwd: str = "") -> dict[str, Any]:
        output, status = from_thread.run(self._run, action)
        first, _, rest = output.lstrip().partition("\n")
        if status == 0 and first.strip() == _DONE:
            raise Submitted(_exit("Submitted", rest))
        late = "The command timed out." if status is None else ""
        return {"output": output, "returncode": -1 if status is None else status, "exception_info": late}

    async def _run(self, action: dict[str, Any]) -> tuple[str, int | None]:
        """Each command gets a new bash, as its prompts promise."""
        episode, began, command = self.attempt.episode, time.monotonic(), str(action["command"])
        line = shlex.join(["env", *self._variables, "bash", "-c", command.replace("\0", "")])
        timeout = episode.settings.bash_timeout
        reply = await episode.in_turn(
            lambda workspace, cancel: workspace.shell.run(line, timeout, _MAX_OUTPUT_BYTES, cancel)
        )
        call = ToolCall(
            tool_call_id=action["tool_call_id"], function_name="bash", arguments={"command": command}
        )
        status = {0: "", None: "\n[timed out]"}.get(reply.status, f"\n[exit code {reply.status}]")
        self.attempt.observe(self.step, call, reply.output.text(30_000) + status, time.monotonic() - began)
        return reply.output.text(), reply.status

    def get_template_vars(self, **extra: Any) -> dict[str, Any]:
        return {"system": "Linux", "release": "", "version": "", "machine": platform.machine(), **extra}

    def serialize(self) -> dict[str, Any]:
        return {}


class _Model(LitellmModel):
    """Requests go through our retries and limits, in place of its own."""

    abort_exceptions = [Exception]  # noqa: RUF012

    def __init__(self, bridge: _Bridge, endpoint: Endpoint, config: dict[str, Any]) -> None:
        caching: dict[str, Any] = {"set_cache_control": "default_end"} if "claude" in endpoint.model else {}
        name = f"{endpoint.provider}/{endpoint.model}"
        super().__init__(**config | caching, model_name=name, cost_tracking="ignore_errors")
        self._bridge, self._endpoint = bridge, endpoint

    def _query(self, messages: list[dict[str, str]], **kwargs: Any) -> Any:
        from_thread.check_cancelled()
        if (response := from_thread.run(self._step, messages)) is None:
            raise LimitsExceeded(_exit("LimitsExceeded", ""))
        return response

    async def _step(self, messages: list[dict[str, Any]]) -> Any:
        attempt = self._bridge.attempt
        if not attempt.steps:
            attempt.introduce(
                [(message["role"], _text(message)) for message in messages],
                [cast(Any, BASH_TOOL["function"])],
            )
        response = (
            None if attempt.exhausted() else await ask(attempt, lambda: in_thread(self._request, messages))
        )
        if response is not None:
            message = response.choices[0].message
            calls = [
                ToolCall.from_json(c.id, c.function.name, c.function.arguments)
                for c in message.tool_calls or ()
            ]
            self._bridge.step = attempt.record(message.content or "", calls, self._metrics(response))
        return response

    def _request(self, messages: list[dict[str, Any]]) -> Any:
        access = {"api_key": self._endpoint.key, "api_base": self._endpoint.base_url, "max_retries": 0}
        try:
            response = super()._query(messages, **access)
        except litellm.exceptions.ContextWindowExceededError as error:
            raise RequestFailed("context", str(error)) from None
        except Exception as error:
            wait = (getattr(error, "litellm_response_headers", None) or {}).get("retry-after", "")
            seconds = float(wait) if wait.replace(".", "", 1).isdigit() else None
            raise RequestFailed.of(getattr(error, "status_code", None), str(error), seconds) from None
        choice = response.choices[0] if response.choices else None
        if not choice or not (
            choice.message.content or choice.message.tool_calls or choice.finish_reason == "length"
        ):
            raise RequestFailed("passing", "the reply was empty")
        return response

    def _metrics(self, response: Any) -> Metrics:
        usage = response.usage
        try:
            cost = completion_cost(response, model=self.config.model_name) or None
        except Exception:  # litellm raises a bare Exception for a model that it has no price for
            cost = None
        cached = getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0
        return Metrics(
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            cached_tokens=cached,
            cost_usd=cost,
        )


def _text(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _exit(status: str, submission: str) -> dict[str, Any]:
    return {"role": "exit", "content": submission, "extra": {"exit_status": status, "submission": submission}}
