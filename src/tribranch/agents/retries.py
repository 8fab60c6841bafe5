"""What a failed model request means: whether to try again, to end the episode, or to stop the run."""

import random
import re
from dataclasses import dataclass
from typing import Literal

from tribranch.errors import ModelError

_LONGEST_WAIT = 900
_CONTEXT_FULL = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum (model|prompt) length|input token count",
    re.I,
)
_THIS_REQUEST = re.compile(r"moderation|flagged|content[ _](policy|filter)|guardrail|request blocked", re.I)
_OUT_OF_MONEY = re.compile(
    r"insufficient_quota|credit[ _]balance|spend_limit|usage_limit_exceeded|API usage limits"
)
_OTHER_API = "/v1/responses"


class Refused(ModelError):
    """The service refuses the key, the account or the model. Every episode would fail, so the run stops."""


@dataclass
class RequestFailed(Exception):
    kind: Literal["passing", "context", "refused", "rejected"]
    message: str
    retry_after: float | None = None
    status: int | None = None

    @classmethod
    def of(cls, status: int | None, message: str, retry_after: float | None = None) -> "RequestFailed":
        """`status` is None where no HTTP answer came, or a stream broke off."""
        kind: Literal["passing", "context", "refused", "rejected"] = "rejected"
        if status == 402 and (retry_after or "in_flight_budget" in message):
            kind = "passing"
        elif status == 403 and _THIS_REQUEST.search(message):
            kind = "rejected"
        elif status in (401, 402, 403, 404) or _OUT_OF_MONEY.search(message):
            kind = "refused"
        elif status == 400 and _OTHER_API in message:
            kind, message = "refused", f"{message} Try --api responses."
        elif status in (None, 400, 413, 422) and _CONTEXT_FULL.search(message):
            kind = "context"
        elif status is None or status in (408, 409, 429) or status >= 500:
            kind = "passing"
        return cls(kind, message, retry_after, status)

    def wait(self, failures: int, retries: int) -> float | None:
        """The seconds until the next try, after this many failures in a row. None if there is to be none."""
        seconds = self.retry_after or min(2.0 ** (failures - 1), 60) * random.uniform(0.4, 0.6)
        return (
            seconds if self.kind == "passing" and failures <= retries and seconds <= _LONGEST_WAIT else None
        )

    def error(self, failures: int) -> ModelError:
        if self.kind == "refused":
            return Refused(f"The service refused the key, the account or the model: {self.message[:500]}")
        return ModelError(f"The model gave no answer (requests: {failures}): {self.message[:500]}")
