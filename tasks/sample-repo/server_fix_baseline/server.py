"""A small inventory service. Run it with: python server.py [PORT]"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

ITEMS = [
    {"id": 1, "name": "kettle", "in_stock": True, "note": None},
    {"id": 2, "name": "baker's scale", "in_stock": False, "note": 'marked "fragile"'},
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        pages = {"/health": {"ok": True}, "/items": ITEMS, **{f"/items/{item['id']}": item for item in ITEMS}}
        if self.path in pages:
            self.reply(200, pages[self.path])
        else:
            self.reply(404, {"error": "not found"})

    def reply(self, status, content):
        body = str(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Handler)
    print(f"Listening on port {server.server_port}", flush=True)
    server.serve_forever()
