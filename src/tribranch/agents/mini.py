"""mini-swe-agent itself, with its own prompts: its loop runs on the host, its commands in our sandbox."""

import os
import platform
import shlex
from typing import Any

import yaml
from anyio import from_thread

from tribranch.agents.attempt import Attempt
from tribranch.agents.gateway import Gateway
from tribranch.agents.gateway_server import serve_gateway
from tribranch.agents.providers import Endpoint
from tribranch.base import cache
from tribranch.base.concurrency import in_thread
from tribranch.errors import UsageError

# Both packages read these when they are imported: no banner, no settings of the user's, no download.
os.environ.setdefault("MSWEA_SILENT_STARTUP", "1")
os.environ.setdefault("MSWEA_GLOBAL_CONFIG_DIR", str(cache.folder("mini-swe-agent")))
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
try:
    import litellm
    import minisweagent
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.exceptions import LimitsExceeded, Submitted
    from minisweagent.models.litellm_model import LitellmModel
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
        async with Gateway(attempt, self._endpoint) as gateway, serve_gateway(attempt, gateway) as address:
            bridge = _Bridge(gateway, self._config["environment"].get("env", {}))
            model = _Model(gateway, address.url(), self._config["model"])
            agent = DefaultAgent(model, bridge, **self._config["agent"] | {"step_limit": 0, "cost_limit": 0})
            try:
                ended = await in_thread(agent.run, attempt.prompt)
            except Exception:
                gateway.conclude()
                if attempt.stop_reason == "done":
                    raise
                return None
            gateway.conclude()
        return ended.get("submission") or None


class _Bridge:
    """mini-swe-agent's environment. Its methods are called on the agent's thread, and go back to the loop."""

    config: Any = None

    def __init__(self, gateway: Gateway, variables: dict[str, str]) -> None:
        self._gateway = gateway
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
        episode = self._gateway.attempt.episode
        command = str(action["command"])
        line = shlex.join(["env", *self._variables, "bash", "-c", command.replace("\0", "")])
        timeout = episode.settings.bash_timeout
        reply = await episode.in_turn(
            lambda workspace, cancel: workspace.shell.run(line, timeout, _MAX_OUTPUT_BYTES, cancel)
        )
        status = {0: "", None: "\n[timed out]"}.get(reply.status, f"\n[exit code {reply.status}]")
        self._gateway.answered(action["tool_call_id"], reply.output.text(30_000) + status)
        return reply.output.text(), reply.status

    def get_template_vars(self, **extra: Any) -> dict[str, Any]:
        return {"system": "Linux", "release": "", "version": "", "machine": platform.machine(), **extra}

    def serialize(self) -> dict[str, Any]:
        return {}


class _Model(LitellmModel):
    """Its requests go to the gateway, which does the retries and holds the limits."""

    abort_exceptions = [Exception]  # noqa: RUF012

    def __init__(self, gateway: Gateway, url: str, config: dict[str, Any]) -> None:
        provider = gateway.endpoint.provider
        model = gateway.endpoint.model
        caching: dict[str, Any] = {"set_cache_control": "default_end"} if "claude" in model else {}
        super().__init__(**config | caching, model_name=f"{provider}/{model}", cost_tracking="ignore_errors")
        self._gateway = gateway
        self._url = url if provider == "anthropic" else f"{url}/v1"

    def _query(self, messages: list[dict[str, str]], **kwargs: Any) -> Any:
        from_thread.check_cancelled()
        if (last := self._gateway.last) and last.ending == "refusal":
            raise LimitsExceeded(_exit("Refused", ""))
        return super()._query(messages, api_key="none", api_base=self._url, max_retries=0, timeout=86_400)


def _exit(status: str, submission: str) -> dict[str, Any]:
    return {"role": "exit", "content": submission, "extra": {"exit_status": status, "submission": submission}}
