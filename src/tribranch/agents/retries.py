"""What a failed model request means: whether to try again, to end the episode, or to stop the run."""

import random
import re
from dataclasses import dataclass
from typing import Literal

from tribranch.agents.config import AgentConfig
from tribranch.agents.habits import is_context_full
from tribranch.errors import ModelError

Kind = Literal["passing", "context", "rejected", "blocked", "refused"]
_LONGEST_WAIT = 900
_BLOCKED = re.compile(
    r"moderation|flagged|content[ _](policy|filter|management)|guardrail|request blocked|safety system"
    r"|policy_violation|(bio|cyber)_policy|invalid_prompt|prohibited_content|data_inspection_failed",
    re.I,
)
_INVALID = re.compile(r"invalid_(request|image|base64)|image_(too|file|parse)|data_residency_mismatch")
_PARAMETERS = {
    "--temperature": ("temperature",),
    "--seed": ("seed",),
    "--max-tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens"),
    "--reasoning-effort": ("effort", "thinking"),
}
_OUT_OF_MONEY = re.compile(
    r"insufficient_quota|credit[ _]balance|spend_limit|usage_limit_exceeded|API usage limits"
)
_OTHER_API = "/v1/responses"


class Refused(ModelError):
    """The key, the account, the model or a flag will not do. Every episode would fail, so the run stops."""


@dataclass
class RequestFailed(Exception):
    kind: Kind
    """An agent may mend a request that was `rejected`. A `blocked` conversation must not be sent again."""
    message: str
    retry_after: float | None = None
    status: int | None = None
    flag: str | None = None
    """The one of ours that the service refuses."""

    @classmethod
    def of(cls, status: int | None, message: str, retry_after: float | None = None) -> "RequestFailed":
        """`status` is None where no HTTP answer came, or a stream broke off."""
        if status == 400 and _OTHER_API in message:
            return cls("refused", f"{message} Try --api responses.", retry_after, status)
        return cls(_kind(status, message, retry_after), message, retry_after, status)

    def reconsider(self, config: AgentConfig, *, has_worked: bool) -> None:
        """A key and a model that have worked are not the cause. Before they have, a flag may be."""
        if has_worked and self.status in (403, 404) and not _OUT_OF_MONEY.search(self.message):
            self.kind = "blocked" if self.status == 403 else "rejected"
        if has_worked or self.kind != "rejected":
            return
        for flag in config.model_flags:
            if any(parameter in self.message.lower() for parameter in _PARAMETERS.get(flag, ())):
                self.kind = "refused"
                self.flag = flag

    def wait(self, failures: int, retries: int) -> float | None:
        """The seconds until the next try, after this many failures in a row. None if there is to be none."""
        seconds = self.retry_after or min(2.0 ** (failures - 1), 60) * random.uniform(0.4, 0.6)
        return (
            seconds if self.kind == "passing" and failures <= retries and seconds <= _LONGEST_WAIT else None
        )

    def error(self, failures: int) -> ModelError:
        said = self.message[:500]
        if self.kind == "refused":
            return Refused(f"The service refused {self.flag or 'the key, the account or the model'}: {said}")
        if self.kind == "blocked":
            return ModelError(
                f"The model gave no answer, since the service blocked this conversation: {said}"
            )
        return ModelError(f"The model gave no answer (requests: {failures}): {said}")


def _kind(status: int | None, message: str, retry_after: float | None) -> Kind:
    if status == 402 and (retry_after or "in_flight_budget" in message):
        return "passing"
    if _OUT_OF_MONEY.search(message):
        return "refused"
    if is_context_full(status, message):
        return "context"
    if status in (None, 400, 403, 422, 451) and _BLOCKED.search(message):
        return "blocked"
    if status in (401, 402, 403, 404):
        return "refused"
    if status is None:
        return "rejected" if _INVALID.search(message) else "passing"
    return "passing" if status in (408, 409, 429) or status >= 500 else "rejected"
