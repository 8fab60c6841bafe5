"""How a failed model request is understood."""

import pytest

from tribranch.agents.retries import RequestFailed


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (None, "connection reset", "passing"),
        (529, "overloaded", "passing"),
        (429, "insufficient_quota", "refused"),
        (403, "this key may not use the model", "refused"),
        (403, "your input was flagged by moderation", "rejected"),
        (400, "input length and `max_tokens` exceed context limit", "context"),
        (400, "unknown parameter", "rejected"),
    ],
)
def test_kinds_of_failure(status, message, kind):
    assert RequestFailed.of(status, message).kind == kind
