"""Ways for a conversation to end, each as a scenario with the replies that lead to it and the reward that is due."""

import json

from fake_model import bash, fails, has_replied
from support import FIX

FULL = fails(400, "max_tokens must be at least 1, got -41.")
FIX_AS_TEXT = f"<tool_call>{json.dumps({'name': 'bash', 'arguments': {'command': FIX}})}</tool_call>"


def checks_the_middle(request):
    return {"text": "Done." if "\n2500\n" in request["messages"][-1]["content"] else "It was cut."}


def checks_the_arguments(request):
    json.loads(request["messages"][-2]["tool_calls"][0]["function"]["arguments"])
    return {"text": "Done."}


ENDINGS = {
    "done": ([bash("true"), {"text": "Done."}], 1),
    "wrong": ([bash("true"), {"text": "No."}], 0),
    "long-output": ([bash("seq 5000"), checks_the_middle], 1),
    "malformed-call": ([{"call": ("bash", "{not json")}, checks_the_arguments], 1),
    "full-context": ([bash("true") | {"text": "Done."}, FULL], 0.5),
    "long-prompt": ([FULL], None),
    "blocked": ([bash("true"), fails(400, "Your request was blocked by a guardrail.")], None),
    "filtered": ([bash("true"), {"text": "I", "finish": "content_filter"}], None),
    "empty": ([{}], None),
    "lost-call": ([bash("true"), {"reasoning": "<|tool_call_begin|>bash"}], None),
    "call-in-reasoning": ([{"reasoning": FIX_AS_TEXT}, {"text": "Done."}], 1),
    "refusal": ([bash("true"), {"refusal": "No."}], 0),
}
DUE = {name: reward for name, (_, reward) in ENDINGS.items()}
TASKS = f"""
from env import env
def register(name):
    @env.scenario(name)
    async def scenario():
        answer = yield f"End as: {{name}}."
        yield {{"Done.": 1.0, None: 0.5}}.get(answer, 0.0)
for name in {list(ENDINGS)}:
    register(name)
"""


def scripted(otherwise):
    """For a service's `otherwise`: plays the ending that the prompt names."""

    def reply(request):
        for name, (replies, _) in ENDINGS.items():
            if f"End as: {name}." in json.dumps(request["messages"]):
                chosen = replies[has_replied(request)]
                return chosen(request) if callable(chosen) else chosen
        return otherwise(request)

    return reply
