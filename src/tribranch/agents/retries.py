"""Asking a model until it answers. An outage ends as an error, never as a failed task."""

import random
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from tribranch.agents.attempt import Attempt
from tribranch.base.logs import log
from tribranch.errors import ModelError

T = TypeVar("T")
_LONGEST_WAIT = 900
_CONTEXT_FULL = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum (model|prompt) length|input token count",
    re.I,
)

_MODERATED = re.compile(r"moderation|flagged|content[ _](policy|filter)", re.I)


class Refused(ModelError):
    """The service refuses the key, the account or the model. Every episode would fail, so the run stops."""


@dataclass
class RequestFailed(Exception):
    kind: Literal["passing", "context", "refused", "rejected"]
    message: str
    retry_after: float | None = None

    @classmethod
    def of(cls, status: int | None, message: str, retry_after: float | None = None) -> "RequestFailed":
        """`status` is None where no HTTP answer came."""
        if status == 403 and _MODERATED.search(message):
            return cls("rejected", message)
        if status in (401, 402, 403, 404) or "insufficient_quota" in message or "credit balance" in message:
            return cls("refused", message)
        if status is None or status in (408, 409, 429) or status >= 500:
            return cls("passing", message, retry_after)
        return cls("context" if status == 413 or _CONTEXT_FULL.search(message) else "rejected", message)


async def ask(attempt: Attempt, request: Callable[[], Awaitable[T]]) -> T | None:
    """The reply, or None if the conversation has outgrown the context window."""
    settings = attempt.episode.settings
    failures = 0
    while True:
        try:
            with attempt.waiting_for_model():
                return await request()
        except RequestFailed as failure:
            message = settings.redact(failure.message)[:500]
            if failure.kind == "context" and attempt.steps:
                attempt.stop_reason = "context"
                return None
            if failure.kind == "refused":
                raise Refused(
                    f"The service refused the key, the account or the model's name: {message}"
                ) from None
            wait = failure.retry_after or min(2.0**failures, 60) * random.uniform(0.4, 0.6)
            failures += 1
            if failure.kind != "passing" or failures > settings.model_retries or wait > _LONGEST_WAIT:
                raise ModelError(f"The model gave no answer (requests: {failures}): {message}") from None
        log.warning(f"The model request failed. Trying again in {wait:.1f} s.", reason=message[:150])
        await attempt.wait_out(wait)
