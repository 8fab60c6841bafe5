"""A git server on loopback."""

import base64
import http.server
import os
import subprocess
import threading
from contextlib import ExitStack, contextmanager

SECRET = "the-secret-token"


class GitHandler(http.server.BaseHTTPRequestHandler):
    """git's own HTTP backend. A server may ask for a password, and may redirect those who pass."""

    def do_GET(self):
        server = self.server
        password = (
            base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).partition(b":")[2].decode()
        )
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.passwords.append(password)
        if server.private in (True, self.command) and password != SECRET:
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        for old, new in server.moved.items():
            if self.path.startswith(old):
                return self.answer(301, {"Location": new + self.path.removeprefix(old)})
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        output = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        server.sent += content
        return self.answer(int(headers.pop("Status", "200")[:3]), headers, content)

    do_POST = do_GET

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def git_servers(root):
    """Starts servers of the repositories in `root`, each on a port of its own."""
    with ExitStack() as stack:

        def start(private=False):
            server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), GitHandler))
            vars(server).update(root=root, private=private, moved={}, passwords=[], sent=b"")
            server.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return server

        yield start
