"""Token ids as the server sent them. Nothing is tokenised again, since that can give other ids."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self


class Sampled(NamedTuple):
    prompt: list[int]
    completion: list[int]
    logprobs: list[float]

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self | None:
        """None unless the reply has them all. vLLM and SGLang differ in where they put them."""
        choice = (body.get("choices") or [{}])[0]
        prompt = body.get("prompt_token_ids") or choice.get("prompt_token_ids")
        completion = choice.get("token_ids") or choice.get("response_token_ids")
        entries = (choice.get("logprobs") or {}).get("content") or ()
        logprobs = [entry.get("logprob") for entry in entries]
        # Some servers leave tokens out of a stream while they parse a tool call.
        is_streamed = body.get("object") == "chat.completion.chunk"
        if is_streamed and (body.get("usage") or {}).get("completion_tokens") != len(logprobs):
            return None
        is_whole = prompt and completion and len(logprobs) == len(completion) and None not in logprobs
        return cls(prompt, completion, logprobs) if is_whole else None


@dataclass
class Sequence:
    """Three lists of one length. Where the model did not write the token, the mask and the log probability are 0."""

    input_ids: list[int] = field(default_factory=list)
    loss_mask: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    def extend(self, call: Sampled) -> None:
        read = call.prompt[len(self.input_ids) :]
        self.input_ids += read + call.completion
        self.loss_mask += [0] * len(read) + [1] * len(call.completion)
        self.logprobs += [0.0] * len(read) + call.logprobs


def sequences(calls: Iterable[Sampled]) -> list[Sequence]:
    """A call joins the longest sequence that its prompt begins with. A subagent's calls thus make their own."""
    found: list[Sequence] = []
    for call in calls:
        begun = (one for one in found if call.prompt[: len(one.input_ids)] == one.input_ids)
        if (longest := max(begun, key=lambda one: len(one.input_ids), default=None)) is None:
            found.append(longest := Sequence())
        longest.extend(call)
    return found
