"""A model service on loopback. It speaks Messages, chat completions and Responses, streamed or not.

A scripted reply is a dict of any of `text`, `reasoning`, `call`, `refusal`, `usage` and `finish`, the API's own word
for why it ended.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import FIX

KEY = "sk-test-0123456789abcdef"
DROP = object()
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
SHELLS = {"bash": "command", "Bash": "command", "exec_command": "cmd"}


def bash(command):
    """A call of whichever shell the agent offers."""
    return {"shell": command}


def fails(status, message="no", **headers):
    return {"status": status, "message": message, "headers": headers}


def tool_names(request):
    return [tool.get("function", tool).get("name") for tool in request.get("tools", ())]


def has_replied(request):
    items = request.get("messages") or request["input"]
    return any(item.get("role") == "assistant" or "call_id" in item for item in items)


def solver(request, command=FIX):
    """Fixes the task and stops, in the way that each agent expects."""
    if not has_replied(request):
        return bash(command)
    return bash(SUBMIT) if len(request["tools"]) == 1 else {"text": "Done."}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.seen.append((self.path, dict(self.headers)))
        reply = self.server.script.pop(0) if self.server.script else self.server.otherwise
        reply = reply(request) if callable(reply) else reply
        if reply is DROP:
            return None
        if "status" in reply:
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": reply["message"]}}
            return self.answer(
                reply["status"], [json.dumps(reply.get("body", error))], **reply.get("headers", {})
            )
        if "shell" in reply:
            name = next(name for name in tool_names(request) if name in SHELLS)
            reply = reply | {"call": (name, json.dumps({SHELLS[name]: reply["shell"]}))}
        whole, streamed = APIS[self.path.partition("?")[0].rpartition("/")[2]]
        body = whole(reply, request, f"call_{len(self.server.requests)}")
        body["usage"] = reply.get("usage", body["usage"])
        if not request.get("stream"):
            return self.answer(200, [json.dumps(body)])
        events = (as_event(event) for event in reply.get("through", iter)(streamed(body)))
        return self.answer(200, events, content_type="text/event-stream")

    def answer(self, status, parts, **headers):
        self.send_response(status)
        for name, value in {"content_type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        for part in parts:
            self.wfile.write(part.encode())

    def log_message(self, *arguments):
        pass


def as_event(event):
    if event == "[DONE]":
        return "data: [DONE]\n\n"
    return f"event: {event.get('type')}\n" * ("type" in event) + f"data: {json.dumps(event)}\n\n"


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def messages(reply, request, call_id):
    text = reply.get("text") or reply.get("refusal")
    content = [{"type": "text", "text": text}] if text else []
    if call := reply.get("call"):
        thought = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
        use = {"type": "tool_use", "id": call_id, "name": call[0], "input": json.loads(call[1])}
        content = [thought, *content, use]
    usage = {"input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 50 if content else 0}
    stop = reply.get("finish", "refusal" if "refusal" in reply else "tool_use" if call else "end_turn")
    about = {"id": f"m_{call_id}", "type": "message", "role": "assistant", "model": request["model"]}
    return {**about, "content": content, "stop_reason": stop, "usage": usage}


def messages_stream(body):
    start = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": body | start}
    for index, block in enumerate(body["content"]):
        empty = {
            key: type(block[key])() for key in ("text", "thinking", "signature", "input") if key in block
        }
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for key in empty:
            kind, field = ("input_json", "partial_json") if key == "input" else (key, key)
            pieces = (
                [block[key]]
                if key == "signature"
                else halves(json.dumps(block[key]) if key == "input" else block[key])
            )
            for piece in pieces:
                yield {
                    "type": "content_block_delta",
                    "index": index,
                    "delta": {"type": f"{kind}_delta", field: piece},
                }
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def chat(reply, request, call_id):
    message = {"role": "assistant", "content": reply.get("text"), "refusal": reply.get("refusal")}
    if "reasoning" in reply:
        message["reasoning_content"] = reply["reasoning"]
    if call := reply.get("call"):
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": call[0], "arguments": call[1]}}
        ]
    spent = 50 if reply else 0
    usage = {"prompt_tokens": 1000, "completion_tokens": spent, "total_tokens": 1000 + spent}
    usage["prompt_tokens_details"] = {"cached_tokens": 100}
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": reply.get("finish", "tool_calls" if call else "stop"),
    }
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": request["model"], "usage": usage}
    if request.get("return_token_ids") and "tokens" in reply:
        prompt, written = reply["tokens"]
        choice["response_token_ids" if reply.get("like") == "sglang" else "token_ids"] = written
        choice["logprobs"] = {"content": [{"logprob": -token / 100} for token in written]}
        (choice if reply.get("like") == "sglang" else body)["prompt_token_ids"] = prompt
    return body | {"choices": [choice]}


def chat_stream(body):
    (choice,), head = body["choices"], {key: body[key] for key in ("id", "created", "model")}
    message = choice["message"]
    deltas = [{"role": "assistant"}]
    for key in ("reasoning_content", "content", "refusal"):
        deltas += [{key: piece} for piece in halves(message[key])] if message.get(key) else []
    for call in message.get("tool_calls", ()):
        written = call["function"]["arguments"]
        first, *rest = halves(written) if isinstance(written, str) else [written]
        deltas.append(
            {"tool_calls": [call | {"index": 0, "function": call["function"] | {"arguments": first}}]}
        )
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in rest]
    head["object"] = "chat.completion.chunk"
    yield from (head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": body["usage"]}
    yield "[DONE]"


def responses(reply, request, call_id):
    parts = [{"type": "output_text", "text": reply["text"], "annotations": []}] if reply.get("text") else []
    parts += [{"type": "refusal", "refusal": reply["refusal"]}] if "refusal" in reply else []
    message = {
        "type": "message",
        "id": f"msg_{call_id}",
        "role": "assistant",
        "status": "completed",
        "content": parts,
    }
    output = [message] if parts else []
    if call := reply.get("call"):
        output.append(
            {"type": "reasoning", "id": f"rs_{call_id}", "summary": [], "encrypted_content": "signed"}
        )
        named = {"name": call[0], "arguments": call[1], **({"namespace": call[2]} if call[2:] else {})}
        output.append({"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, **named})
    spent = 50 if output else 0
    usage = {"input_tokens": 1000, "output_tokens": spent, "total_tokens": 1000 + spent}
    usage |= {
        "input_tokens_details": {"cached_tokens": 100},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    ending = (
        {"status": "incomplete", "incomplete_details": {"reason": reply["finish"]}}
        if "finish" in reply
        else {}
    )
    about = {"id": f"resp_{call_id}", "object": "response", "model": request["model"], "error": None}
    return {**about, "status": "completed", "output": output, "usage": usage, **ending}


def responses_stream(body):
    yield {
        "type": "response.created",
        "response": body | {"status": "in_progress", "output": [], "usage": None},
    }
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


APIS = {
    "messages": (messages, messages_stream),
    "completions": (chat, chat_stream),
    "responses": (responses, responses_stream),
}


class Service(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_):
        """A client that hangs up is no failure of a test."""


@contextmanager
def model_service():
    """Replies come from `script` while it lasts, and then from `otherwise`."""
    with Service(("127.0.0.1", 0), Handler) as server:
        server.script, server.otherwise, server.requests, server.seen = [], solver, [], []
        url = f"http://127.0.0.1:{server.server_port}"
        server.variables = {
            "ANTHROPIC_BASE_URL": url,
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENROUTER_BASE_URL": f"{url}/v1",
        }
        server.variables |= dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"), KEY)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()
