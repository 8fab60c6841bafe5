"""A model service on loopback. It speaks Anthropic's Messages API and OpenAI's chat completions."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import FIX

KEY = "sk-test-0123456789abcdef"
DROP = object()
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def bash(command):
    return {"call": ("bash", json.dumps({"command": command}))}


def fails(status, message="no", **headers):
    return {"status": status, "message": message, "headers": headers}


def solver(request, command=FIX):
    """Fixes the task and stops, in the way that each agent expects."""
    if not any(message["role"] == "assistant" for message in request["messages"]):
        return bash(command)
    return bash(SUBMIT) if len(request["tools"]) == 1 else {"text": "Done."}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.script.pop(0) if self.server.script else self.server.otherwise
        reply = reply(request) if callable(reply) else reply
        if reply is DROP:
            return
        if "status" in reply:
            body = {"type": "error", "error": {"type": "invalid_request_error", "message": reply["message"]}}
        else:
            body = (anthropic if "/messages" in self.path else openai)(
                reply, request["model"], f"call_{len(self.server.requests)}"
            )
        data = json.dumps(body).encode()
        self.send_response(reply.get("status", 200))
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **reply.get("headers", {}),
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def anthropic(reply, model, call_id):
    content = [{"type": "text", "text": reply["text"]}] if reply.get("text") else []
    if call := reply.get("call"):
        content.append({"type": "tool_use", "id": call_id, "name": call[0], "input": json.loads(call[1])})
    usage = {"input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 50 if content else 0}
    stop = "tool_use" if call else "end_turn"
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": stop,
        "usage": usage,
    }


def openai(reply, model, call_id):
    message = {"role": "assistant", "content": reply.get("text")}
    if call := reply.get("call"):
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": call[0], "arguments": call[1]}}
        ]
    spent = 50 if reply else 0
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": spent,
        "total_tokens": 1000 + spent,
        "prompt_tokens_details": {"cached_tokens": 100},
    }
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "provider": "x",
        "choices": [choice],
        "usage": usage,
    }


@contextmanager
def model_service():
    """Replies come from `script` while it lasts, and then from `otherwise`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.otherwise, server.requests = [], solver, []
        server.handle_error = lambda *_: None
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
